"""One job from wherever it stands to its settlement: roster, model, game, and again after drops."""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from fedworth.engine import (
    PlayerCells,
    Preparation,
    Progress,
    Run,
)
from fedworth.engine.copies import UNCHECKED, copies_warnings
from fedworth.engine.left_out import intervals_among
from fedworth.engine.resemblance import resemblance_warning
from fedworth.engine.scoring.scores import Scores
from fedworth.errors import InputError
from fedworth.federation.hub import Hub
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Cohort, model_from_json
from fedworth.learning.caching import unlocked_cached_property
from fedworth.learning.faults import SiteError
from fedworth.tables import Schema
from fedworth.valuation import Estimate, Evidence, Split, logged_rule, owners_in, recompute, sharing
from fedworth.valuation.payouts.scale import payable
from fedworth_marketplace.ledger import checks
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import challenges, jobs, rosters
from fedworth_marketplace.valuations.jobs import Challenge, Choice, Job, Outcome
from fedworth_marketplace.valuations.rosters import Drop, NodeLeftError
from fedworth_server.config.limits import Limits
from fedworth_server.jobs import pace
from fedworth_server.jobs.challenge import run_challenge
from fedworth_server.jobs.context import JobContext
from fedworth_server.jobs.inputs import inputs_of, prepare
from fedworth_server.jobs.offers import collect_roster
from fedworth_server.jobs.roster import Roster
from fedworth_server.jobs.rounds import Rounds
from fedworth_server.jobs.row_vectors import measure_vectors
from fedworth_server.orders.planning import (
    check_players,
    check_trainings,
    check_work,
    least_work,
    narrowed,
    plan_order,
    rounds_for,
    work_of,
)
from fedworth_server.orders.worker import read_rows

log = logging.getLogger(__name__)

_LEFT = Drop("left", "One of its nodes was revoked or withdrawn.")


class Runner:
    def __init__(self, context: JobContext, hub: Hub, device: torch.device, limits: Limits) -> None:
        self._context, self._market, self._job = context, context.market, context.job
        self._device, self._limits = device, limits
        self._rounds = Rounds(context, hub, self._prepared, self._expected_work())
        self._pace = pace.Pace(partial(pace.store, context.market, context.job))
        self._names = {node.contributor: node.contributor_name for node in context.job.nodes}
        self._choice, self._tuning_rounds = context.job.choice, 0

    def settle(self) -> Split:
        roster, seed = self._roster()
        while True:
            try:
                outcome = self._play(roster, seed)
                return jobs.settle(self._market, self._job.id, outcome, lease=self._job.lease)
            except SiteError as error:
                if not error.faults:
                    raise
                drops = {
                    roster.acceptances[site].contributor: Drop(fault.cause, fault.reason)
                    for site, fault in error.faults.items()
                }
            except NodeLeftError:
                drops = {}
            roster = self._drop(roster, drops)

    def close(self) -> None:
        """Only once the job has ended, since the nodes will never take it up again."""
        self._rounds.close()

    @unlocked_cached_property
    def _prepared(self) -> Preparation:
        """All that the job holds of the buyer's files."""
        self._context.work()
        prepared = _prepare(self._market, self._job, self._device, self._limits)
        # After the fit, since nodes know no limit of the server's, and expect the terms' bins.
        fitting = narrowed(prepared.settings, Schema.from_json(self._job.schema), self._limits)
        return prepared.with_model(fitting.model)

    def _unload(self) -> None:
        vars(self).pop("_prepared", None)

    def _expected_work(self) -> float | None:
        """If the whole pool takes part. None if the order suits only a part of it."""
        settings, schema = self._prepared.settings, Schema.from_json(self._job.schema)
        owners = max(1, len({node.contributor for node in self._job.nodes}))
        with suppress(InputError):
            return least_work(settings, schema, plan_order(settings, schema, self._limits, owners))
        return None

    def _roster(self) -> tuple[Roster, int]:
        job = self._job
        if job.roster:
            return Roster.from_log(job.roster), job.roster.seed
        while True:
            roster, refusals = collect_roster(self._context, self._rounds.offer, self._unload)
            roster = roster.merged(self._prepared.validation)
            self._context.check()
            # A node that leaves in this very moment has the roster called again.
            with suppress(NodeLeftError):
                players = roster.for_log()
                seed = rosters.record_roster(
                    self._market, job.id, players, refusals, roster.copies, lease=job.lease
                )
                self._rounds.mark_present(roster.acceptances)
                return roster, seed

    def _drop(self, roster: Roster, drops: dict[str, Drop]) -> Roster:
        present = self._context.pool_keys(fresh=True)
        drops |= {
            owner: _LEFT
            for owner in roster.members
            if any(acceptance.key not in present for acceptance in roster.agreed[owner])
        }
        for contributor, drop in drops.items():
            log.warning("%s drops %s. %s", self._job.id, contributor, drop.reason)
        self._context.counters.add(drops=len(drops))
        reusable = self._prepared.settings.model.survives_drops
        rosters.record_drops(
            self._market, self._job.id, drops, lease=self._job.lease, keep_batches=reusable
        )
        return roster.without(drops)

    def _play(self, roster: Roster, seed: int) -> Outcome:
        """Value the roster's owners, training only what no saved batch holds."""
        self._context.work()
        market, job, prepared = self._market, self._job, self._prepared
        by_row = prepared.settings.by_row
        kept = roster.kept(by_row=by_row)
        who = f"The contributors hold {sum(map(roster.rows, roster.owners)):,} rows"
        if not by_row:
            who = f"{len(roster.owners):,} contributors take part"
        check_players(prepared.settings, int(kept.sum()), self._limits, who)
        if job.terms.is_auto:
            self._choice = self._choice or self._choose(roster)
            prepared = prepared.with_model(model_from_json(self._choice.model))
        saved = [Scores.from_bytes(each, len(kept)) for each in jobs.saved_batches(market, job.id)]
        known = Scores.joined(saved).among(kept) if saved else None
        reused = len(known.coalitions) if known else 0

        def save(batch: Scores) -> None:
            jobs.save_batch(market, job.id, batch.widened(kept).to_bytes(), lease=job.lease)
            self._context.counters.add(trainings=len(batch.coalitions))
            if not by_row:
                self._pace.trained(len(batch.coalitions))

        def report(progress: Progress) -> None:
            # With rows as players, these counts would tell how many rows there are.
            if not by_row:
                done, planned = progress.trainings, progress.planned
                jobs.report_progress(market, job.id, done, planned, lease=job.lease)
            self._context.work()

        cohort, players = self._cohort(roster, prepared)
        run = Run(prepared, cohort, players, seed, report, save, logged_rule(job.terms.payout_rule))
        check_trainings(run.plan, self._limits)
        work = work_of(prepared.settings.model, prepared.encoding.schema, run.plan)
        check_work(work, job.terms.most_work)
        if not by_row:
            self._pace.expect(run.forecast().rounds, run.plan.trainings - reused)
        game_id = job.terms_hash.hex()
        result = run.estimate(game_id, run.evidence_of(game_id, known) if known else None)
        result, evidence, challenge = self._challenged(payable(result), roster, prepared, cohort)
        result = sharing.shared(result, sharing.player_numbers(roster.members, roster.groups))
        rows = {member: roster.distinct_rows(member) for member in roster.members}
        asks = {member: checks.ask_of(job.terms, roster.signed(member)) for member in rows}
        split = checks.split_of(job.terms, owners_in(rows, result), roster.groups, asks)
        trained_on = checks.delivered(job.terms, split)
        delivery = run.deliver([owner in trained_on for owner in roster.owners])
        common = [*sorted(cohort.warnings), *self._notes(roster)]
        notes = [*delivery.warnings, *self._named_notes(roster, split), *common]
        summary = _summary(roster, result, split, notes) | {
            "contributor_warnings": [*result.warnings, *common],
            "rounds": self._tuning_rounds + cohort.rounds,
            "model": prepared.settings.model.to_json(),
            "scores": delivery.scores and asdict(delivery.scores),
        }
        model = delivery.model.to_bytes() if delivery.model else None
        wanted = model and job.terms.row_values
        return Outcome(
            evidence,
            result,
            model,
            summary,
            left_out=[*split.forgone],
            scores=delivery.scores,
            row_vectors=measure_vectors(roster, prepared, self._cohort, seed) if wanted else None,
            challenge=challenge,
        )

    def _challenged(
        self, result: Estimate, roster: Roster, prepared: Preparation, cohort: Cohort
    ) -> tuple[Estimate, bytes, Challenge | None]:
        """The result to settle on, its evidence, and the challenge of that if one is due."""
        job, nodes, evidence = self._job, roster.acceptances, result.evidence.to_bytes()
        if not checks.is_challenged(job.terms, (each.participation for each in nodes)):
            return result, evidence, None
        entry, committed = challenges.commit(self._market, job.id, evidence, lease=job.lease)
        if committed != evidence:
            earlier = recompute(Evidence.from_bytes(committed))
            result = replace(earlier, converged=result.converged, warnings=result.warnings)
        if not result.trainings:
            return result, committed, None
        inputs = inputs_of(self._prepared)
        played = run_challenge(
            self._context, prepared, inputs, nodes, cohort, entry, result.evidence
        )
        return result, committed, played

    def _choose(self, roster: Roster) -> Choice:
        """Tune the models that all members serve, and log the best."""
        allowed, warnings = [], []
        for name in self._rounds.offer.models:
            if lacking := len(roster.members) - len(roster.serving(name)):
                remedy = f" To go on without them, order `{name}` by name."
                warnings.append(
                    f"`auto` did not try `{name}`, since the nodes of {lacking} of "
                    f"{len(roster.members)} contributors do not serve it."
                    + remedy
                    * (len(roster.serving(name)) >= self._job.terms.fewest_contributors)
                )
            else:
                allowed.append(name)
        prepared = self._prepared.with_model(self._prepared.settings.model.among(allowed))
        cohort, cells = self._cohort(roster, prepared)
        if not prepared.settings.by_row:
            sizes = len(cells.cells), len(roster.acceptances)
            # Only an estimate. Whether the order suits this roster shows once it has its model.
            with suppress(InputError):
                schema = Schema.from_json(self._job.schema)
                self._pace.expect(rounds_for(prepared.settings, schema, *sizes))
        model = prepared.settings.model.chosen(cohort, prepared.validation)
        choice, self._tuning_rounds = Choice(model.to_json(), warnings), cohort.rounds
        jobs.record_choice(self._market, self._job.id, choice, lease=self._job.lease)
        return choice

    def _cohort(self, roster: Roster, prepared: Preparation) -> tuple[Cohort, PlayerCells]:
        cap = self._job.terms.weight_cap
        players, holdings = roster.sites(self._names, by_row=prepared.settings.by_row, cap=cap)
        exchange = self._rounds.exchange(roster.acceptances, [each.name for each in holdings])
        exchange = self._pace.counting(exchange)
        rows, base = roster.total_rows(cap), prepared.base_site()
        return Cohort(holdings, exchange, self._device, MESSAGE_BYTES, rows, base), players

    def _named_notes(self, roster: Roster, split: Split) -> list[str]:
        """For the buyer and the operator alone."""
        cap, names = self._job.terms.weight_cap, self._names
        notes = copies_warnings([names.get(each, each) for each in g] for g in roster.groups)
        if capped := [names.get(o, o) for o in roster.owners if cap and roster.rows(o) > cap]:
            notes.append(f"Weighed down to the pool's cap of {cap:,} rows: {', '.join(capped)}.")
        if left_out := [names.get(each, each) for each in roster.members if each in split.forgone]:
            notes.append(
                f"Not in the model, and not paid: {', '.join(left_out)}. Their data helps, but at "
                "this budget their shares are under their asks, or round to nothing."
            )
        return notes

    def _notes(self, roster: Roster) -> list[str]:
        """What all should know about who played. Contributors read it, so it names nobody."""
        terms, notes = self._job.terms, [*self._choice.warnings] if self._choice else []
        if terms.merge_copies and self._prepared.settings.model.private:
            notes.append(UNCHECKED)
        if favoured := roster.resembled(self._prepared.validation):
            log.warning("%s: %s", self._job.id, resemblance_warning(favoured))
            notes.append(resemblance_warning())
        if roster.dropped:
            notes.append(
                f"The job dropped {len(roster.dropped)} of {len(roster.agreed)} contributors. "
                "The values and the model are those of the others."
            )
        return notes


def _prepare(market: Marketplace, job: Job, device: torch.device, limits: Limits) -> Preparation:
    files = jobs.files_of(market, job.id, lease=job.lease)
    pin = partial(jobs.pin_inputs, market, job.id, lease=job.lease)
    schema, read = Schema.from_json(job.schema), partial(read_rows, limits)
    return prepare(
        job.settings, schema, files.validation, files.base, files.start, device, pin, read
    )


def _summary(roster: Roster, result: Estimate, split: Split, notes: list[str]) -> dict[str, Any]:
    left_out = [each in split.forgone for each in split.payouts]
    payouts = intervals_among(result, list(split.payouts.values()), left_out)
    return {
        "trainings": result.trainings,
        "exact": result.exact,
        "converged": result.converged,
        "guaranteed": result.guaranteed,
        "warnings": [*result.warnings, *notes],
        "copies": roster.groups,
        "intervals": result.interval().tolist(),
        "payout_intervals": [list(interval) for interval in payouts],
    }
