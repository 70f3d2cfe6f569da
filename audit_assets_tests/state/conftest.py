from audit_assets_tests.monitoring.conftest import data, open_shop, receiver, shop  # noqa: F401
