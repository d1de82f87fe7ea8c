"""The bodies of the API, as its OpenAPI description shows them. Records are those of `--format jsonl`."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from threatsift.records.marks import Decision
from threatsift.triage.decisions import LONGEST_NOTE


def _replace_surrogates(value: object) -> object:
    """Put a question mark for each byte of a file's name that is no text, since an answer must be UTF-8."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


_AS_TEXT = BeforeValidator(_replace_surrogates)
Record = Annotated[
    dict[str, Any], _AS_TEXT, Field(description="A record as `--format jsonl` writes it; see docs/reference/output.md.")
]


class CaseList(BaseModel):
    """One page of the queue."""

    total: int = Field(description="The cases and findings that pass the filters, on all pages.")
    cases: list[Record]
    findings: list[Record] = Field(description="Alerts that are about no host and in no campaign, such as a page.")


class CaseDetails(BaseModel):
    """A case with its findings in full."""

    case: Record
    findings: list[Record]


class HuntAnswer(BaseModel):
    """What a hunt found: contacts, or for indicators findings."""

    records: list[Record]
    is_cut: bool = Field(description="Whether there were more than `limit`.")
    scope: str = Field(description="The days that were searched, in words.")
    notes: list[str] = Field(description="What could not be searched, such as lines of the list that are no indicator.")


class MarkList(BaseModel):
    """Some marks."""

    marks: list[Record]


class MarkRequest(BaseModel):
    """A decision on some findings or cases."""

    model_config = ConfigDict(extra="forbid")

    ids: list[Annotated[str, Field(max_length=64)]] = Field(min_length=1, max_length=50_000)
    decision: Decision = Field(description="`benign` silences, and `open` takes a decision back.")
    note: str | None = Field(None, max_length=LONGEST_NOTE)
    until: str | None = Field(None, max_length=64, description="A date, a time, or a span such as 30d.")
    all_hosts: bool = Field(False, description="Mark the peer for every host.")


class MarkAnswer(MarkList):
    """The marks that a decision made."""

    undo: str = Field(description="The id for `POST /api/marks/undo/{id}`.")
    notes: list[str] = Field(description="A sentence for each mark that does not do what its decision suggests.")


class InputStatus(BaseModel):
    """A sensor: a live input, or the rotated files of one log."""

    name: Annotated[str, _AS_TEXT]
    format: str | None
    last_record: datetime
    last_read: datetime
    is_silent: bool = Field(description="Whether more should have come from it by now.")


class ScanAnswer(BaseModel):
    """The judgement of one upload."""

    verdict: Literal["alert", "clean", "not judged"] = Field(description="`clean` needs all of it to have been read.")
    status: Literal["ok", "partial", "error"] = Field(description="Whether all, some or none of it was read.")
    alerts: int = Field(description="The number of alerts. At most 1,000 findings are listed.")
    findings: list[Record]
    cases: list[Record]
    inputs: list[Record] = Field(description="The report on the upload, or on each file in it.")


class Refusal(BaseModel):
    """Why a request was not carried out."""

    detail: str
