"""Finding the stock phrases of fraud."""

from threatsift.detectors.mail.lures import find_lures
from threatsift.records.mail import Mail


def test_each_phrase_is_listed_once_under_its_kind_in_the_order_of_the_text():
    text = "Your mailbox, Ann, is full. Tax refund! Verify your account, or verify your account. 本人確認"
    assert find_lures(Mail("", "Аккаунт заблокирован", text=text)) == {
        "account": ["аккаунт заблокирован", "mailbox, ann, is full", "verify your account", "本人確認"],
        "prize": ["tax refund"],
    }


def test_the_two_ends_of_a_phrase_must_be_near_each_other():
    assert find_lures(Mail("", text=f"Your mailbox {'x' * 40} is full.")) == {}
