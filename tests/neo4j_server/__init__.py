"""A real Neo4j for tests and benchmarks: the one in the environment, else a container, else Maven's jars."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

lazy import neo4j
lazy from testcontainers.community.neo4j import Neo4jContainer

lazy from adjustedwalk.crawler.storage.neo4j.connection import Server
lazy from adjustedwalk.crawler.storage.neo4j.schema import DELETE_STUDY

DIRECTORY = Path(__file__).parent
IMAGE = "neo4j:2026.08.1-community"
URI = "ADJUSTEDWALK_TEST_NEO4J"
"""The variable that names a server for tests to write to, such as neo4j://127.0.0.1:7687."""


class ServerUnavailableError(Exception):
    pass


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class LaunchedServer:
    """A restartable Neo4j Community server in a child JVM, which exits with this process."""

    def __init__(self, directory, *, heap_mb=768, cache_mb=128, warm_up=False):
        self.directory = Path(directory)
        self.port = find_free_port()
        self.password = secrets.token_hex(12)
        self.environment = {
            URI: f"neo4j://127.0.0.1:{self.port}",
            "NEO4J_USERNAME": "neo4j",
            "NEO4J_PASSWORD": self.password,
        }
        # The optimizing JIT compiler does not amortize its cost in a short run.
        options = [f"-Xmx{heap_mb}m", "-XX:+UseSerialGC", *([] if warm_up else ["-XX:TieredStopAtLevel=1"])]
        self._command = ["java", *options, "-cp", self._build_class_path(), DIRECTORY / "Launcher.java"]
        self._command += [self.directory / "home", str(self.port), str(cache_mb)]

    def _build_class_path(self):
        if not (shutil.which("java") and shutil.which("mvn")):
            raise ServerUnavailableError(
                f"Neo4j needs Docker, or Java 25 and Maven, or a server named in {URI}"
            )
        class_path_file = self.directory / "classpath"
        command = [
            "mvn",
            "-q",
            "-B",
            "-f",
            DIRECTORY,
            "dependency:build-classpath",
            f"-Dmdep.outputFile={class_path_file}",
        ]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise ServerUnavailableError(f"Maven could not fetch Neo4j: {process.stdout[:500]}")
        return class_path_file.read_text()

    def __enter__(self):
        self.start()
        uri = f"bolt://127.0.0.1:{self.port}"
        with neo4j.GraphDatabase.driver(uri, auth=("neo4j", "neo4j")) as driver:
            driver.execute_query(
                "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $new", new=self.password, database_="system"
            )
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if b"ready\n" not in self._process.stdout:
            self.kill()
            raise ServerUnavailableError("Neo4j did not start: it needs JDK 25")

    def kill(self):
        with self._process:
            self._process.kill()


def _is_docker_running():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def _run_container():
    password = secrets.token_hex(12)
    container = Neo4jContainer(IMAGE, password=password)
    for setting in ("dbms_usage__report", "dbms_fleet__manager", "server_fleet__discovery"):
        container.with_env(f"NEO4J_{setting}_enabled", "false")
    # with_bind_ports cannot name an address, and Docker's default is every interface.
    container.ports = {"7687": ("127.0.0.1", None)}
    with container:
        address = f"{container.get_container_host_ip()}:{container.get_exposed_port(7687)}"
        yield {URI: f"neo4j://{address}", "NEO4J_USERNAME": "neo4j", "NEO4J_PASSWORD": password}


@contextmanager
def provide_neo4j(**launch_options):
    """Yield the environment variables of a running server."""
    if URI in os.environ:
        yield {URI: os.environ[URI]}
    elif _is_docker_running():
        with _run_container() as environment:
            yield environment
    else:
        with (
            tempfile.TemporaryDirectory() as directory,
            LaunchedServer(directory, **launch_options) as server,
        ):
            yield server.environment


def run_cypher(location, query, /, **parameters):
    """Return the rows of `query` on the server of `location`, with `$study` bound."""
    with closing(Server(location)) as server:
        return server.run(query, **parameters)


def remove_study(location):
    for statement in DELETE_STUDY:
        run_cypher(location, statement, timeout=0)
