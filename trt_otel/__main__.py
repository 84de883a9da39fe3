"""`python -m trt_otel` is `trt-otel`."""

from trt_otel.cli.main import main

raise SystemExit(main())
