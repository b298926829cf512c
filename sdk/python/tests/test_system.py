import tenure


def test_server_describes_itself(client):
    assert client.get_health() == {"status": "ok"}
    assert client.get_readiness()["checks"]["postgres"] == "ok"
    assert client.get_info()["version"] == tenure.__version__
    assert client.whoami()["subject"] == "admin"
    assert client.get_openapi()["openapi"] == "3.1.0"
    assert "Run" in client.get_schemas()["$defs"]


def test_every_operation_of_the_catalog_has_a_method(client):
    names = [operation["sdk"]["python"] for operation in client.get_catalog()["operations"]]
    assert "raise_execution_event" in names
    assert [name for name in names if not hasattr(client, name)] == []


def test_package_is_the_installed_wheel():
    assert "site-packages" in tenure.__file__
