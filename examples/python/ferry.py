"""An agent with a Python tool. With no model named, it runs on the built-in one."""

from stepkeep import Agent, tool

TIMETABLE = {"hydra": "09:40", "poros": "11:15"}


@tool(effect="read")
def departure(island: str) -> str:
    """Gives the time at which the ferry to an island leaves."""
    return TIMETABLE.get(island.lower(), "no ferry goes there")


guide = Agent("guide", role="You answer questions about ferries, with your tool.", tools=[departure])

if __name__ == "__main__":
    print(guide.kickoff("When does the ferry to Hydra leave?"))
