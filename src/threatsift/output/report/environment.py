"""The Jinja environment of the report's templates, on which the console builds."""

import base64

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from threatsift._util.phrases import format_span
from threatsift.output.report import charts
from threatsift.output.report.ticket import list_ticket_facts
from threatsift.output.safe_text import defang, defang_peer, defang_subject, make_printable
from threatsift.output.wording import case_text, fix_text
from threatsift.output.wording.rule_text import describe_rule_effect
from threatsift.triage.silencing import suggest_line


def create_environment(*more_loaders: BaseLoader) -> Environment:
    """Create an environment that escapes all that is filled in."""
    own_loaders = [PackageLoader("threatsift.output.report", folder) for folder in ("templates", "styles")]
    environment = Environment(
        loader=ChoiceLoader([*more_loaders, *own_loaders]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        make_printable=make_printable,
        defang=defang,
        peer=defang_peer,
        subject=defang_subject,
        # A report has no pages for an address or a name to link to.
        link=str,
    )
    environment.globals.update(
        charts=charts,
        when=format_span,
        text=case_text,
        fix_text=fix_text,
        suggest_line=suggest_line,
        describe_rule_effect=describe_rule_effect,
        list_ticket_facts=list_ticket_facts,
    )
    return environment
