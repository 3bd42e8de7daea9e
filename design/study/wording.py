"""All text that a participant reads. The study file's `wording` table overrides any key."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from tradeoff.design.study.fields import Line, StrictModel, Text
from tradeoff.design.study.participant_flow import Question
from tradeoff.models.errors import InputError

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

# Each variant key, with the base key whose text it replaces in a special case.
BASE_KEYS = {
    "effort_share_other": "effort_share",
    "effort_taps_one": "effort_taps",
    "exertion_one": "exertion",
    "exit_code": "your_code",
    "debrief_several": "debrief",
    "debrief_before_prediction": "debrief",
}


def _allow_placeholders(*names: str, required: bool = False) -> AfterValidator:
    """A validator that allows only the placeholders `names`."""
    expected = " or ".join(f"{{{name}}}" for name in names)

    def validate_placeholders(text: str) -> str:
        placeholders = PLACEHOLDER.findall(text)
        for name in placeholders:
            if name not in names:
                advice = f"use {expected}" if names else "this text takes none"
                raise InputError(f"has the unknown placeholder {{{name[:40]}}}; {advice}")
        if required and not placeholders:
            raise InputError(f"must contain the placeholder {expected}")
        return text

    return AfterValidator(validate_placeholders)


def _require_placeholder(*names: str) -> AfterValidator:
    """As `_allow_placeholders`, and at least one of `names` must be present."""
    return _allow_placeholders(*names, required=True)


PlainLine = Annotated[Line, _allow_placeholders()]
PlainText = Annotated[Text, _allow_placeholders()]


class EntryWording(StrictModel):
    """Plain text that is needed before there is a session."""

    loading: PlainLine = "Loading…"
    not_loading: PlainLine = (
        "If nothing happens, check your connection and reload this page, or open the link in an "
        "up-to-date browser."
    )
    needs_javascript: PlainLine = "This study needs JavaScript. Turn it on, then reload this page."
    offline: PlainLine = (
        "We cannot reach the study just now. Keep this page open: it will go on by itself, and "
        "your answers are safe."
    )
    failure_title: PlainLine = "Something went wrong"
    failure: PlainLine = "Your answers so far are safe. Try again to go on from where you were."
    try_again: PlainLine = "Try again"
    unavailable_title: PlainLine = "You cannot take part just now"
    draft: PlainLine = "This study has not opened yet."
    paused: PlainLine = "This study is paused. Please try again later."
    closed: PlainLine = "This study has closed. Thank you for your interest."
    full: PlainLine = (
        "This study has all the participants that it needs. Thank you for your interest."
    )
    changed_device: PlainLine = (
        "You began this study in another browser. Go on there, or ask the researchers for a link "
        "that lets you go on here."
    )
    bad_link: PlainLine = (
        "This link is incomplete or no longer valid. Open it again from where you found it, or "
        "ask the researchers for a new one."
    )
    already_participated: PlainLine = (
        "You have already taken part in this study, so you cannot join it again."
    )
    next_return_submission: PlainLine = (
        "Please return your submission: go back to Prolific and choose “Cancel participation”. "
        "A returned submission is not a rejection."
    )
    next_return_submission_if_stuck: PlainLine = (
        "If you cannot go on, please return your submission: go back to Prolific and choose "
        "“Cancel participation”."
    )
    next_ask_about_credit: PlainLine = (
        "No credit has been granted automatically. Go back to SONA, where you can cancel your "
        "sign-up or contact the researchers about your credit."
    )
    next_follow_link: PlainLine = "Use the button below to go back to the site that sent you here."
    next_close_page: PlainLine = (
        "You can close this page. If a recruiting site sent you here, go back to it and cancel "
        "your participation."
    )
    back_to_prolific: PlainLine = "Back to Prolific"
    back_to_recruiter: PlainLine = "Leave this page"
    pilot: PlainLine = "Pilot run: it is not counted or paid."
    pilot_again: PlainLine = "Start a fresh run"
    consent_title: PlainLine = "Before you begin"
    agree: PlainLine = "I agree to take part"
    decline: PlainLine = "I do not agree"
    decline_question: PlainLine = "Leave without taking part?"
    decline_warning: PlainLine = "You will not be able to join this study later."
    decline_confirm: PlainLine = "Leave the study"
    go_back: PlainLine = "Go back"


class ScreenWording(EntryWording):
    """Plain text that a client fills in and shows."""

    progress: PlainLine = "Progress"
    part: Annotated[Line, _allow_placeholders("part", "parts")] = "Part {part} of {parts}"
    instructions_title: PlainLine = "Instructions"
    go_on: PlainLine = "Continue"
    start: PlainLine = "Start"
    check_title: PlainLine = "A quick check"
    check_reread: PlainLine = "Read the instructions again"
    check_failed: PlainLine = "That was not quite right. Please read the instructions again."
    check_last_attempt: PlainLine = "If an answer is wrong this time, the study will end."
    practice: PlainLine = "Practice: this choice does not count"
    practice_over_title: PlainLine = "That was the practice"
    practice_over: PlainLine = "From now on your choices count."
    break_title: PlainLine = "Time for a short break"
    break_text: PlainLine = "Rest for a moment, and go on when you are ready."
    ready_title: PlainLine = "Ready to go on?"
    ready: PlainLine = "The next choice is timed, and begins when you continue."

    decision_question: PlainLine = "Which do you prefer?"
    prediction_question: PlainLine = "Which did the other person choose?"
    keys_hint: PlainLine = "Click an option, or press ← or →"
    too_slow: PlainLine = "Too slow. Please answer sooner."
    their_choice: PlainLine = "Their choice"
    guessed_right: PlainLine = "You guessed right."
    guessed_wrong: PlainLine = "They chose the other one."
    delay_none: Annotated[Line, _allow_placeholders("today")] = "{today}"
    delay_some: Annotated[Line, _require_placeholder("when", "days")] = "{when}"
    risk_none: PlainLine = "for sure"
    risk_some: Annotated[Line, _require_placeholder("chance", "risk")] = "{chance} chance"
    risk_otherwise: Annotated[Line, _allow_placeholders("risk")] = "otherwise nothing"
    effort_none: PlainLine = "no effort"
    effort_share: Annotated[Line, _require_placeholder("share")] = "{share} of your maximum"
    effort_share_other: Annotated[Line, _require_placeholder("share")] = "{share} of their maximum"
    effort_taps: Annotated[Line, _allow_placeholders("taps", "seconds")] = (
        "{taps} taps in {seconds}"
    )
    effort_taps_one: Annotated[Line, _allow_placeholders("taps", "seconds")] = (
        "{taps} tap in {seconds}"
    )
    effort_units: Annotated[Line, _require_placeholder("cost", "unit")] = "{cost} {unit}"
    effort_level: Annotated[Line, _require_placeholder("cost")] = "effort level {cost}"

    calibration_title: Annotated[Line, _allow_placeholders("round", "rounds")] = (
        "How fast can you tap? Round {round} of {rounds}"
    )
    calibration: Annotated[Line, _allow_placeholders("seconds")] = (
        "Tap as fast as you can for {seconds}."
    )
    calibration_again: Annotated[Line, _allow_placeholders("seconds")] = (
        "That was slow. Please try once more, as fast as you can for {seconds}."
    )
    calibration_too_few: Annotated[Line, _allow_placeholders("taps", "seconds")] = (
        "We need at least {taps} taps to go on. Keep tapping as fast as you can for {seconds}."
    )
    exertion_title: PlainLine = "Now make the effort that you chose"
    exertion: Annotated[Line, _require_placeholder("taps", "seconds")] = (
        "Make {taps} taps within {seconds}."
    )
    exertion_one: Annotated[Line, _require_placeholder("taps", "seconds")] = (
        "Make {taps} tap within {seconds}."
    )
    tapping_hint: PlainLine = (
        "Use the space bar or the circle. The clock starts with your first tap."
    )
    tap: PlainLine = "Tap"
    time_left: PlainLine = "Time left"
    tapping_over: PlainLine = "Time is up. You can stop."
    exertion_reached: PlainLine = "Done. You can stop."
    exertion_failed: Annotated[Line, _allow_placeholders("achieved", "taps")] = (
        "You fell short: {achieved} of {taps} taps. This effort counts as not made."
    )
    exertion_interrupted_title: PlainLine = "The effort was interrupted"
    exertion_interrupted: PlainLine = "Each effort has one try, so this one counts as not made."

    rating_title: PlainLine = "For each item, you will be asked"
    rating_hint: Annotated[Line, _allow_placeholders("scale")] = (
        "Click a number, or press 1 to {scale}"
    )
    self_question: PlainLine = "Would you eat this?"
    similar_question: PlainLine = "Would the person who is like you eat this?"
    dissimilar_question: PlainLine = "Would the person who is unlike you eat this?"
    yes: PlainLine = "Yes"
    no: PlainLine = "No"

    withdraw: PlainLine = "Withdraw from the study"
    withdraw_question: PlainLine = "Withdraw from the study?"
    withdraw_warning: PlainLine = "The study will end for you now. This cannot be undone."
    withdraw_late_warning: PlainLine = (
        "Your answers will be left out of the results. You keep your code and any bonus."
    )
    withdraw_ended_warning: PlainLine = (
        "Your answers will be left out of the results. This cannot be undone."
    )
    withdraw_confirm: PlainLine = "Withdraw"
    finished_title: PlainLine = "Thank you"
    finished: PlainLine = "You have finished, and all your answers are saved."
    declined_title: PlainLine = "Thank you for your time"
    declined: PlainLine = "You chose not to take part."
    withdrawn_title: PlainLine = "You have withdrawn"
    withdrawn: PlainLine = "Thank you for your time."
    withdrawn_late: PlainLine = (
        "You have withdrawn, and your answers will be left out of the results."
    )
    screened_out_title: PlainLine = "The study ends here"
    screened_out: PlainLine = (
        "The questions about the instructions were not answered correctly, so we cannot go on. "
        "Thank you for your time."
    )
    expired_title: PlainLine = "This session has timed out"
    expired: PlainLine = (
        "You were away for too long. Your answers so far are saved. To go on, ask the researchers "
        "for a new link."
    )
    about_title: PlainLine = "About this study"
    bonus_won: Annotated[Line, _require_placeholder("amount")] = "Your bonus is {amount}."
    bonus_won_later: Annotated[Line, _require_placeholder("amount", "when")] = (
        "Your bonus is {amount}, to be paid {when}."
    )
    bonus_not_won: PlainLine = "The choice that was drawn for your bonus paid nothing."
    bonus_zero_missed: PlainLine = "You did not make that choice in time."
    bonus_zero_gamble_lost: PlainLine = "You chose a gamble, which was played and lost."
    bonus_zero_effort_failed: PlainLine = "You fell short of the effort that you chose."
    bonus_zero_zero_reward: PlainLine = "The option that you chose was worth too little to pay out."
    your_code: PlainLine = "Your completion code"
    exit_code: PlainLine = "Your exit code"
    next_complete: PlainLine = "Use the button below, so that your participation is recorded."
    next_keep_code: PlainLine = (
        "Keep this code, and give it to the researchers or their site if they ask for it. You can "
        "then close this page."
    )
    next_submit_code: PlainLine = (
        "Use the button below to go back to Prolific with this code. If Prolific asks you to "
        "return your submission, please do."
    )
    leave: PlainLine = "Finish and return"
    leaving_soon: PlainLine = "We will take you back in a moment."
    reference: Annotated[Line, _require_placeholder("id")] = (
        "If you write to the researchers, quote {id}."
    )


class Wording(ScreenWording):
    """Adds the text that the server assembles: Markdown instructions, questions and the debrief."""

    delay_instructions: PlainText = (
        "You will choose between two amounts of money: **a smaller one sooner**, or **a larger "
        "one later**. There are no right or wrong answers. Pick the one that you prefer."
    )
    risk_instructions: PlainText = (
        "You will choose between two amounts of money: **a smaller, safer one**, or **a larger, "
        "riskier one**. The filled part of each ring shows your chance of getting the money. "
        "Otherwise you get nothing.\n\n"
        "There are no right or wrong answers. Pick the one that you prefer."
    )
    effort_instructions: PlainText = (
        "You will choose between two amounts of money: **a smaller one for less effort**, or **a "
        "larger one for more effort**. The fuller the bar, the greater the effort.\n\n"
        "There are no right or wrong answers. Pick the one that you prefer."
    )
    tapping_instructions: Annotated[Text, _allow_placeholders("seconds")] = (
        "The effort is tapping the space bar or the screen for up to {seconds}. First we will "
        "measure how fast you can tap."
    )
    exertion_instructions: PlainText = (
        "After some choices you may be asked to make the effort that you chose."
    )
    answer_instructions: PlainText = "To answer, click or tap an option, or press the ← or → key."
    time_limit_instructions: Annotated[Text, _allow_placeholders("seconds")] = (
        "You have **{seconds}** for each choice."
    )
    no_bonus_instructions: PlainText = (
        "The amounts are imaginary, but please choose as if they were real."
    )
    bonus_instructions: Annotated[Text, _allow_placeholders("rate", "unit", "cap")] = (
        "**One choice in this study is paid for real, as a bonus.** It is drawn at random from a "
        "few of the choices that you make for yourself. Those were fixed beforehand, so your "
        "answers cannot change them. You get {rate} for every {unit} in the option that you "
        "chose, up to {cap}."
    )
    bonus_delay: PlainText = "If that option has a delay, the bonus is paid after the delay."
    bonus_risk: PlainText = "If that option is a gamble, it is played, and you may get nothing."
    bonus_effort: PlainText = "If you fall short of the effort that you chose, it pays nothing."
    bonus_missed: PlainText = "A choice that you do not make in time pays nothing."
    prediction_instructions: PlainText = (
        "Now you will **guess the choices of another person**, who was given offers like yours.\n\n"
        "Pick the option that you think they chose. After each guess you will see their choice, "
        "so you can learn what they prefer."
    )
    next_prediction_instructions: PlainText = (
        "Now you will **guess the choices of a new person**. They may not choose as the last one "
        "did. After each guess you will see their choice."
    )
    later_decision_instructions: PlainText = (
        "Now **choose for yourself** again. Pick the option that you prefer."
    )
    rating_instructions: Annotated[Text, _allow_placeholders("scale")] = (
        "You will see some foods, one at a time. **Rate each from 1 to {scale}**: click or tap a "
        "number, or press its key. There are no right or wrong answers."
    )
    self_instructions: PlainText = "Now decide for each food whether **you** would eat it."
    similar_instructions: PlainText = (
        "Imagine **a person who is like you**: they enjoy the foods that you enjoy, and care "
        "about healthy eating as much as you do.\n\n"
        "Decide for each food whether **they** would eat it."
    )
    dissimilar_instructions: PlainText = (
        "Imagine **a person who is unlike you**: they eat only what is good for their health, and "
        "hardly care how it tastes.\n\n"
        "Decide for each food whether **they** would eat it."
    )
    yes_no_instructions: PlainText = "Click or tap your answer, or press ← for no and → for yes."

    taste_question: PlainLine = "How tasty is this?"
    taste_low: PlainLine = "Not at all tasty"
    taste_high: PlainLine = "Very tasty"
    health_question: PlainLine = "How healthy is this?"
    health_low: PlainLine = "Very unhealthy"
    health_high: PlainLine = "Very healthy"
    attribute_question: Annotated[Line, _require_placeholder("attribute")] = (
        "How do you rate its {attribute}?"
    )
    attribute_low: PlainLine = "Very low"
    attribute_high: PlainLine = "Very high"

    delay_check: Question = Question(
        question="What is the drawback of the larger amount?",
        options=["It is a gamble", "It comes later", "It takes more effort"],
        answer="It comes later",
    )
    risk_check: Question = Question(
        question="An option has a 70% chance. What happens the other 30% of the time?",
        options=["I get the smaller amount", "I get the money later", "I get nothing"],
        answer="I get nothing",
    )
    effort_check: Question = Question(
        question="What does a fuller bar mean?",
        options=["More effort", "A longer wait", "A better chance of winning"],
        answer="More effort",
    )
    prediction_check: Question = Question(
        question="Which option should you pick in this part?",
        options=["The one I prefer", "The one I think the other person chose", "The larger one"],
        answer="The one I think the other person chose",
    )
    rating_check: Question = Question(
        question="What will you do in this part?",
        options=["Remember each item", "Rate each item", "Guess the price of each item"],
        answer="Rate each item",
    )

    debrief: PlainText = (
        "The other person whose choices you predicted was not a real person. A computer program "
        "made those choices, and it was set from your own earlier answers. We did not say so at "
        "the start because the study asks how people learn about each other, and whether that "
        "changes their own choices."
    )
    debrief_several: PlainText = (
        "The other people whose choices you were asked to predict were simulated. Each was a "
        "computer program, not a real person, and was set from your own earlier answers. We did "
        "not say so at the start because the study asks how people learn about each other, and "
        "whether that changes their own choices."
    )
    debrief_before_prediction: PlainText = (
        "You were about to be shown choices that we described as another person's. They would "
        "have come from a computer program, not a real person. We did not say so at the start "
        "because the study asks how people learn about each other, and whether that changes their "
        "own choices."
    )

    @model_validator(mode="after")
    def _inherit_variants(self) -> Self:
        """An unset variant takes the lab's text for its base key, so that a translated or
        ethics-approved text is never replaced by a standard one. It stays unset."""
        for variant, base in BASE_KEYS.items():
            text = getattr(self, base)
            if variant not in self.model_fields_set and text != Wording.model_fields[base].default:
                vars(self)[variant] = text
        return self
