"""What several browser tests set up, press and look for."""

from harness import calls, says
from playwright.sync_api import expect

SHOP = """
    role: You handle refunds.
    tools:
      - type: http
        name: refund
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


def shows_status(page, status):
    expect(page.locator(".heading .badge")).to_have_text(status)


def sign_in(page, token, name=""):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Your name").fill(name)
    press(page, "Sign in")
