"""What several browser tests set up, press and look for."""

import re

from harness import calls, says
from playwright.sync_api import expect

SHOP = """
    role: You handle refunds.
    tools:
      - type: http
        name: refund
        description: Pays money back to a customer.
        method: POST
        endpoint: "${API}/refund"
        approval_timeout: 4h
        parameters: {type: object, properties: {order: {type: integer}, amount: {type: number}, note: {type: string}}}
"""


def shop(project, outside, answer="Refunded.", **arguments):
    """An agent that asks for one refund in each turn, and then answers."""
    project.write("shop", "Agent", SHOP)
    outside.model = lambda messages: says(answer) if messages[-1]["role"] == "tool" else calls(refund=arguments)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def shows_status(page, status):
    expect(page.locator(".heading .badge")).to_have_text(status)


def sign_in(page, token, name=""):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Your name").fill(name)
    press(page, "Sign in")


def card(page, run):
    return page.get_by_role("article", name=re.compile(f" in {run}$"))


def lose_next_answer(page, pattern):
    """The next such POST reaches the server, and its answer does not come back."""
    lost = []

    def handle(route):
        if lost or route.request.method != "POST":
            return route.fallback()
        lost.append(route.fetch())
        route.abort()

    page.route(re.compile(pattern), handle)


def freeze(page, pattern):
    """Leaves the page behind the server, as it is between two refreshes, until the result is called."""
    held, pattern = [], re.compile(pattern)
    page.route(pattern, lambda route: held.append(route))

    def thaw():
        for route in held:
            route.fallback()
        page.unroute(pattern)

    return thaw
