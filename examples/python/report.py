"""A flow as a class: it analyses a subject, and widens it until the analyst is sure."""

from typing import Literal

from pydantic import BaseModel

from stepkeep import Flow, Limits, Task, listen, or_, router, start


class Analysis(BaseModel):
    trends: list[str]
    confidence: float


class Notes(BaseModel):
    subject: str = ""
    rounds: int = 0


class Report(Flow[Notes], limits=Limits(model_calls=10)):
    """Reports on the trends in a subject."""

    @start()
    def topic(self, subject: str) -> str:
        self.state.subject = subject
        return subject

    @listen("unsure")
    def widen(self) -> str:
        return f"{self.state.subject}, and all that bears on it"

    @listen(or_(topic, widen))
    def analyse(self, topic: str) -> Analysis:
        self.state.rounds += 1
        task = Task("Analyse {topic}.", agent="You are an analyst.", expected_output="Three trends", output=Analysis)
        return task.kickoff({"topic": topic})

    @router(analyse)
    def judge(self, analysis: Analysis) -> Literal["sure", "unsure"]:
        return "sure" if analysis.confidence > 0.8 or self.state.rounds == 3 else "unsure"

    @listen("sure")
    def finish(self, analysis: Analysis) -> str:
        return "\n".join(f"- {trend}" for trend in analysis.trends)


if __name__ == "__main__":
    print(Report().kickoff(inputs={"subject": "tidal power"}))
