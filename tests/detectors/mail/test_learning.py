"""Learning the weights of the signs, and what the bundled ones do on real mail."""

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.detectors.mail.test_signs import ELSEWHERE, write
from tests.synthetic.mails import mailbox
from threatsift.detectors.mail.signs.table import KINDS
from threatsift.inputs.mail.parts import read_message
from threatsift.learning.recipes.mail import fitting
from threatsift.learning.recipes.mail.bundled import MESSAGES, mark_set_aside

SHORTENED, PLAIN = (read_message(write("Sam <sam@gmail.com>", link), "") for link in ("https://bit.ly/a", ELSEWHERE))


@pytest.mark.parametrize("is_unwanted", [True, False])
def test_a_weight_follows_the_labels_to_the_end_of_its_range(is_unwanted):
    table = pl.DataFrame({"label": [is_unwanted, not is_unwanted], "source": "a"})
    weights = fitting.fit_weights(fitting.MailExamples.of([SHORTENED, PLAIN], table))
    assert weights["shortened link"] == KINDS["shortened link"].points[is_unwanted]


def test_a_source_that_is_left_out_is_scored_without_its_own_labels():
    def score(label):
        table = pl.DataFrame({"label": [label, True, False], "source": ["a", "b", "b"]})
        return fitting.score_left_out(fitting.MailExamples.of([SHORTENED, PLAIN, PLAIN], table)).scores

    assert score(True)[0] == score(False)[0] and score(True)[1] != score(False)[1]


@pytest.mark.slow
def test_the_bundled_model_tells_real_mail_apart(data):
    table = pl.read_parquet(data / MESSAGES)
    table = table.filter(mark_set_aside(table)).gather_every(10)
    found = threatsift.scan(mailbox(*table["raw"]), detectors=["mail"], include_all=True, on_input=lambda report: None)
    alerts, is_unwanted = np.array([each.alert for each in found]), table["label"].to_numpy() == 1
    assert alerts[is_unwanted].mean() > 0.8 and alerts[~is_unwanted].sum() <= 1
