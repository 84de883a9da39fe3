"""Finds the mistakes in settings.py that would otherwise give rules that quietly do nothing."""

import re
from collections.abc import Iterator

from deploy.generate import settings

# Labels of the alerts, variables of the dashboards, and attributes that target_info does not keep.
_TAKEN = re.compile(
    r"job|instance|le|bound|severity|alertname|alertstate|error_type|torchtrt_(?!gpu_).*"
    r"|model|reason|service|trials|jaeger|tempo|datasource|service_(name|namespace|instance_id)"
    r"|search_start|row_.*"
)


def problems() -> Iterator[str]:
    """Yields a sentence for each mistake."""
    if settings.TRACE_BACKEND not in ("jaeger", "tempo"):
        yield f'TRACE_BACKEND is {settings.TRACE_BACKEND!r}, and must be "jaeger" or "tempo"'
    for name in ("OWNER_ATTRIBUTES", "SILENT_ENVIRONMENTS"):
        values = getattr(settings, name)
        if isinstance(values, str) or not all(isinstance(each, str) and each for each in values):
            yield f'{name} is {values!r}, and must be a tuple of names, such as ("a",)'
            return
    for attribute in settings.OWNER_ATTRIBUTES:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_./-]*", attribute):
            yield f"OWNER_ATTRIBUTES has {attribute!r}, which is no name of an attribute"
        elif _TAKEN.fullmatch(re.sub(r"\W", "_", attribute)):
            yield (
                f"OWNER_ATTRIBUTES has {attribute!r}, a name that the rules or dashboards use "
                "themselves. The service is always carried, as `job`"
            )
