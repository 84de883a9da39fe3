from tests.compiler.conftest import _every_record_reads_back, _fresh_dynamo, no_build  # noqa: F401
