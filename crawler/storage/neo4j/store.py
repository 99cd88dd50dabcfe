"""Reads and writes of a Neo4j study."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import tenacity
from msgspec.json import decode

from adjustedwalk.estimation.arrays import Floats

from ...models import Batch, Label, StoredAccount
from ...placeholder import PLACEHOLDER_PREFIX
from ..base import AnalysisTable, LazyAnalysis
from ..documents import PROGRESS, encode_record
from ..serialization import ScoreChunk, compute_score_checksum, pack_batch, pack_scores
from . import analysis, schema
from .connection import TransientStoreError
from .graph_writer import GraphWriter
from .lifecycle import LOCK_STUDY, UPDATE_STUDY, Neo4jLifecycle

OUTAGE_SECONDS = 60.0
"""How long `append_batch` retries while the server is unavailable."""
_BATCHES_PER_ROW = 16
"""The server holds one row in memory at a time, and the driver has a fixed cost for each."""


class Neo4jStore(Neo4jLifecycle):
    _graph_writer: GraphWriter | None = None

    def _fetch_value(self, query: str, /, **parameters: object) -> Any:
        with self.transaction(write=False):
            rows = self._run_query(query, **parameters)
        return rows[0][0] if rows else None

    def read_document(self, name: str) -> bytes | None:
        with self.transaction(write=False):
            documents = self._get_state().documents
            if self._write_transaction is None and name not in documents:
                return None
            body: str | None = documents.get(name) or self._fetch_value(
                "MATCH (d:Document {study: $study, name: $name}) RETURN d.body", name=name
            )
        return None if body is None else body.encode()

    def write_document(self, name: str, body: bytes) -> None:
        with self.transaction():
            self._run_query(
                "MERGE (d:Document {study: $study, name: $name}) SET d.body = $body, d.size = $size",
                name=name,
                body=body.decode(),
                size=len(body),
            )

    def list_documents(self) -> list[str]:
        with self.transaction(write=False):
            if self._write_transaction is None:
                return sorted(self._get_state().documents)
            query = "MATCH (d:Document {study: $study}) WHERE d.name IS NOT NULL RETURN collect(d.name)"
            return sorted(self._fetch_value(query))

    def _write_batch(self, batch: Batch, report: Callable[[str], None] | None) -> None:
        def report_outage(retry: tenacity.RetryCallState) -> None:
            if report and retry.attempt_number == 1:
                report(f"Lost Neo4j at {self._server.uri}. Retrying for up to {OUTAGE_SECONDS:.0f} s.")

        with self._mutex:
            tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(TransientStoreError),
                # An enclosing transaction can be retried only by its caller.
                stop=tenacity.stop_after_delay(0 if self._transaction_mode else OUTAGE_SECONDS),
                wait=tenacity.wait_exponential(0.05, max=2),
                before_sleep=report_outage,
                reraise=True,
            )(self._write_batch_once, batch)

    def _write_batch_once(self, batch: Batch) -> None:
        packed, progress = pack_batch(batch), encode_record(batch.progress)
        # The digest makes the write idempotent if the response to its commit is lost.
        serials = [[account.serial for account in accounts] for accounts in (batch.accounts, batch.revised)]
        digest = hashlib.sha256(b"".join([*packed, progress, encode_record(serials)])).hexdigest()
        with self.transaction():
            study = self._get_state().properties
            if study.get("digest") == digest and (batch.accounts or any(packed)):
                return
            batch_number = study["batches"] + 1
            if self._graph_writer is None or self._graph_writer.token != study.get("writer"):
                self._graph_writer = GraphWriter(self.location, self._server.study, self._run_query)
            changes = {
                "writer": self._graph_writer.token,
                "batches": batch_number,
                "accounts": study["accounts"] + len(batch.accounts),
                "digest": digest,
                **{f"checksum:{column}": value for column, value in self._extend_checksums(packed).items()},
            }
            self._graph_writer.write_batch(batch, batch_number, changes["accounts"])
            self._run_query(
                UPDATE_STUDY + " CREATE (b:Batch {study: $study, number: s.batches}) SET b += $chunks",
                properties=changes,
                chunks={column: chunk for column, chunk in packed._asdict().items() if chunk},
            )
            self.write_document(PROGRESS, progress)
            study.update(changes)

    def _read_column_chunks(self, column: str) -> Iterator[bytes]:
        query = """UNWIND range(0, $batch_count - 1, $step) AS start
        CALL (start) {
            MATCH (b:Batch {study: $study})
            WHERE start < b.number <= start + $step AND b.number <= $batch_count
            WITH b ORDER BY b.study, b.number RETURN collect(b[$column]) AS chunks
        }
        RETURN chunks"""
        batch_count = self._get_state().properties["batches"]
        for (chunks,) in self._run_query(
            query, column=column, batch_count=batch_count, step=_BATCHES_PER_ROW
        ):
            yield from chunks

    def _read_checksum(self, name: str) -> int:
        return int(self._get_state().properties.get(f"checksum:{name}", 0))

    def _count_accounts(self) -> int:
        return int(self._get_state().properties["accounts"])

    def _read_account_columns(
        self, serials: Sequence[int], *expressions: str, **parameters: object
    ) -> list[list[Any]]:
        """Return the values of each Cypher expression of the account `a`, with False for null."""
        if isinstance(serials, range):
            # One scan of the index is several times faster than a lookup for each serial.
            source = """MATCH (a:Account {study: $study}) WHERE $start <= a.serial < $stop
            WITH a ORDER BY a.study, a.serial"""
            parameters |= {"start": serials.start, "stop": serials.stop}
        else:
            source = """UNWIND range(0, size($serials) - 1) AS i
            MATCH (a:Account {study: $study, serial: $serials[i]}) WITH a ORDER BY i"""
            parameters["serials"] = serials
        aggregates = ", ".join(f"collect(coalesce({expression}, false))" for expression in expressions)
        columns: list[list[Any]] = self._fetch_value(f"{source} RETURN [{aggregates}]", **parameters)
        self._require_intact(len(columns[0]) == len(serials), "accounts")
        return columns

    def _read_account_page(self, serials: Sequence[int]) -> list[StoredAccount]:
        ids, profiles, reasons = self._read_account_columns(
            serials,
            "a.id",
            "a.profile",
            "CASE WHEN a.closedInBatch <= $batches THEN a.closed END",
            batches=self._get_state().properties["batches"],
        )
        closed = [reason or None for reason in reasons]
        return list(map(StoredAccount, serials, ids, map(decode, profiles), closed, strict=True))

    def _read_profile_page(self, serials: Sequence[int]) -> bytes:
        return "\n".join(*self._read_account_columns(serials, "a.profile")).encode()

    def _read_id_page(self, serials: range) -> list[str]:
        return self._read_account_columns(serials, "a.id")[0]

    def _read_field_page(self, field: str, serials: range) -> list[object]:
        return self._read_account_columns(serials, "a[$key]", key=schema.make_field_key(field))[0]

    def read_erased_serials(self) -> list[int]:
        # With `study` in the pattern, the planner could scan the study's accounts instead of the id index.
        query = """MATCH (a:Account) WHERE a.id STARTS WITH $prefix WITH collect(a) AS erased
        RETURN [a IN erased WHERE a.study = $study AND a.serial < $account_count | a.serial]"""
        with self.transaction(write=False):
            serials = self._fetch_value(
                query, prefix=PLACEHOLDER_PREFIX, account_count=self._count_accounts()
            )
        return sorted(serials)

    def read_closed_reasons(self) -> dict[int, str]:
        with self.transaction(write=False):
            rows = self._fetch_value(
                """MATCH (a:Account {study: $study}) WHERE a.closedInBatch <= $batches
                RETURN collect([a.serial, a.closed])""",
                batches=self._get_state().properties["batches"],
            )
        return dict(sorted(rows))

    def list_variables(self) -> list[str]:
        query = "MATCH (v:Variable {study: $study}) WHERE v.name IS NOT NULL AND EXISTS { (v)-->() }"
        return sorted(self._fetch_value(f"{query} RETURN collect(v.name)"))

    def read_labels(self, variable: str) -> dict[int, Label]:
        with self.transaction(write=False):
            rows = self._fetch_value(
                f"""{LOCK_STUDY} MATCH (:Variable {{study: $study, name: $variable}})-[label:LABELS]->(a)
                WHERE a.serial < $account_count RETURN collect([a.serial, label.group, label.answers])""",
                variable=variable,
                account_count=self._count_accounts(),
            )
        return {serial: Label(group, decode(answers)) for serial, group, answers in sorted(rows)}

    def write_labels(self, variable: str, labels: Mapping[int, Label | None]) -> None:
        rows = [
            (int(serial), label and label.group, label and encode_record(label.answers).decode())
            for serial, label in labels.items()
        ]
        with self.transaction():
            self._validate_serials(labels)
            self._run_query(
                """MERGE (v:Variable {study: $study, name: $variable}) WITH v
                UNWIND $rows AS row MATCH (a:Account {study: $study, serial: row[0]})
                SET a[$key] = row[1] WITH v, a, row
                CALL (v, a) { MATCH (a)<-[old:LABELS]-(v) DELETE old }
                WITH * WHERE row[2] IS NOT NULL
                CREATE (v)-[:LABELS {group: row[1], answers: row[2]}]->(a)""",
                variable=variable,
                key=schema.make_property_key("label", variable),
                rows=rows,
            )

    def _read_score_chunks(self, variable: str) -> tuple[list[ScoreChunk], int]:
        checksum, rows = self._fetch_value(
            f"""{LOCK_STUDY} OPTIONAL MATCH (v:Variable {{study: $study, name: $variable}})
            RETURN [v.scoreChecksum,
                COLLECT {{ MATCH (v)-[:SCORES]->(c) RETURN [c.piece, c.width, c.data] }}]""",
            variable=variable,
        )
        return [ScoreChunk(width, data) for _, width, data in sorted(rows)], checksum or 0

    def _write_score_chunks(self, variable: str, chunks: list[ScoreChunk]) -> None:
        self._run_query(
            """MERGE (v:Variable {study: $study, name: $variable}) SET v.scoreChecksum = $checksum
            WITH v MATCH (v)-[:SCORES]->(chunk) DETACH DELETE chunk""",
            variable=variable,
            checksum=compute_score_checksum(chunks),
        )
        for index, chunk in enumerate(chunks):
            self._run_query(
                """MATCH (v:Variable {study: $study, name: $variable})
                CREATE (v)-[:SCORES]->(chunk:Scores {study: $study, piece: $index})
                SET chunk.width = $group_count, chunk.data = $data""",
                variable=variable,
                index=index,
                **chunk._asdict(),
            )

    def write_scores(self, variable: str, scores: Floats) -> None:
        with self.transaction():
            self._write_score_chunks(variable, pack_scores(scores))
            # A million node updates exceed one transaction's memory, so they follow the commit.
            statements = analysis.generate_score_statements(variable, scores, self._count_accounts())
            self._post_commit_callbacks.append(partial(self._write_account_properties, statements))

    def write_analyses(self, *analyses: LazyAnalysis) -> None:
        digests = {
            schema.make_property_key("analysis", each.name): each.compute_digest() for each in analyses
        }
        with self.transaction(write=False):
            stored = self._get_state().properties
        tables = [
            each.build_table()
            for each, (key, digest) in zip(analyses, digests.items(), strict=True)
            if stored.get(key) != digest
        ]
        if tables:
            with self.transaction():
                self._post_commit_callbacks.append(partial(self._write_analysis_tables, tables, digests))

    def _write_analysis_tables(self, tables: Sequence[AnalysisTable], digests: Mapping[str, str]) -> None:
        self._write_account_properties(analysis.generate_column_statements(tables))
        for table in tables:
            if table.burn_in_steps is not None:
                self._write_burn_in(table.burn_in_steps)
            if table.variable is not None:
                query = "MATCH (v:Variable {study: $study, name: $variable}) SET v.groups = $groups"
                with self.transaction():
                    self._run_query(query, variable=table.variable, groups=table.groups)
        # The digests are written last, so that an interrupted write is repeated.
        with self.transaction():
            self._run_query(UPDATE_STUDY, properties=digests)

    def _write_account_properties(self, statements: Iterator[schema.Statement]) -> None:
        self._run_concurrently(statements)
        # Another process may have erased an account since its scores were read.
        with self.transaction():
            self._run_query(analysis.REMOVE_SCORES, serials=self.read_erased_serials())

    def _write_burn_in(self, burn_in_steps: Sequence[int]) -> None:
        """Rewrite the steps that are or were in the burn-in. All others keep the weight of their creation.

        Those steps are numbered below the study's `burnInBound`. Without one, any step may lack its weight.
        """
        steps = self.read_steps()
        with self.transaction():
            stored_bound = self._get_state().properties.get("burnInBound", len(steps.number))
            bound = max(stored_bound, *burn_in_steps)
            self._run_query(UPDATE_STUDY, properties={"burnInBound": bound})
        targets = steps.account[steps.number < bound]
        # A write to a relationship can lock both of its nodes, so concurrent statements would deadlock.
        for query, parameters in analysis.generate_burn_in_statements(targets, burn_in_steps, bound):
            with self.transaction():
                self._run_query(query, **parameters)
        with self.transaction():
            self._run_query(UPDATE_STUDY, properties={"burnInBound": max(burn_in_steps)})

    def _replace_account(self, account: StoredAccount) -> None:
        # The account loses its analysis properties, so the next estimate must write them again.
        digests = {key: None for key in self._get_state().properties if key.startswith("analysis:")}
        self._run_query(UPDATE_STUDY, properties=digests)
        self._run_query(
            """MATCH (a:Account {study: $study, serial: $row.serial})
            WITH a, a.listLength AS length SET a = $row SET a.listLength = length WITH a
            MATCH (a)-[r:LABELS|TIE]-() WHERE r:LABELS OR a.closed IS NOT NULL DELETE r""",
            row=schema.build_account_properties(self._server.study, account, 0),
        )

    def scrub_free_space(self) -> None:
        """Do nothing: a Neo4j client cannot clear transaction logs or freed records."""
