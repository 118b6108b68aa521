"""What the images and the Compose file promise, as far as reading them can tell."""

import re
import runpy
import tomllib
from urllib.error import URLError

import pytest
import yaml

from fedworth_server.app import serving
from tests.deploy.containers import image
from tests.deploy.stage import ROOT

SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]


def test_the_builder_is_given_every_package_of_the_wheel_and_nothing_unnamed():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    assert rules[0] == "*"
    assert {f"!{package}" for package in build["targets"]["wheel"]["packages"]} <= set(rules)


@pytest.mark.parametrize("name", [name for name in SERVICES if "build" in SERVICES[name]])
def test_a_service_is_not_root_and_owns_the_folders_of_its_volumes(name):
    built = image(SERVICES[name]["build"]["target"])
    (uid,) = re.findall(r"useradd --uid ([1-9]\d*)", " ".join(built["RUN"]))
    assert built["USER"] == [f"{uid}:{uid}"]
    made = " ".join(built["RUN"]).partition("install --directory --owner fedworth")[2].split()
    assert {volume.split(":")[1] for volume in SERVICES[name]["volumes"]} <= set(made)


def test_ports_are_published_on_loopback_and_no_password_has_a_default():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    passwords = [
        value
        for service in SERVICES.values()
        for key, value in service.get("environment", {}).items()
        if "PASS" in key
    ]
    assert {password.partition("?")[0] for password in passwords} == {"${POSTGRES_PASSWORD:"}


@pytest.mark.parametrize("tls", [True, False])
def test_the_servers_health_check_passes_only_while_it_serves(tls, tmp_path, monkeypatch):
    check = runpy.run_path(str(ROOT / "docker" / "health.py"))["check_server"]
    with serving(tmp_path, public_host="server" if tls else None, device="cpu") as server:
        assert server.address.startswith("https") == tls
        monkeypatch.setenv("FEDWORTH_HOME", str(tmp_path))
        monkeypatch.setenv("FEDWORTH_PORT", server.address.rpartition(":")[2])
        assert check() is None
    with pytest.raises(URLError):
        check()
