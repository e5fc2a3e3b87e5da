"""Programs and agents with one planted bug each: `python planted.py NAME`.

Each bug is one edit to the source of one module of the built-in agent, made in memory as the module is imported.
"""

import importlib.machinery
import sys

STOPPING, STDIO = "nodeagent.stopping", "nodeagent.stdio"
EMS, BAS = "nodeagent.protocols.ems", "nodeagent.protocols.bas"
SPS, FLOODING, SPS_WIRE = "nodeagent.protocols.sps", "nodeagent.protocols.sps_flooding", "nodeagent.protocols.sps_wire"
WIRE, STATION, AGENT = "nodeagent.wire", "nodeagent.station", "nodeagent.agent"
PADDED = r"it[:1] + b'\xcc' + it[1:]"
FLOATED = r"it.replace(b'\x94\x02\x00', b'\x94\x02\xcb' + bytes(8)) if it[0] == 0x94 else it"

# By name: the protocol, the requirement that it breaks, the module, the sound text and the faulty one.
PROGRAMS = {
    "pads_integers": ("ems", "P1", STDIO, "= node.outbox, []", f"= [(to, {PADDED}) for to, it in node.outbox], []"),
    "needs_short_forms": (
        "ems",
        "P2",
        STOPPING,
        "= _read_message(payload)",
        "= _read_message(payload * (payload < b'\\xa0'))",
    ),
    "ignores_padding": ("ems", "P3", "nodeagent.bitfields", "if packed & ((1 << padding) - 1):", "if False:"),
    "dies_of_bad_input": ("bas", "P3", STDIO, "except BadPayload:", "except KeyError:"),
    "hides_bad_input": ("sps", "P3", STDIO, "Reply(malformed=True)", "Reply()"),
    "overruns_a_buffer": ("ems", "P4", STDIO, "node.params)(payload)", "node.params)([payload][len(payload) >> 16])"),
    "little_endian_tag": ("ems", "P5", STOPPING, ".to_bytes(TAG_BYTES)", ".to_bytes(TAG_BYTES, 'little')"),
    "stuck_serial": ("ems", "H1", STOPPING, "self.serial += 1", "pass"),
    "floods": ("ems", "H1", STDIO, "= node.outbox, []", "= node.outbox * 4000, []"),
    "keeps_an_old_radius": ("ems", "H2", STOPPING, "+ 1, other.radius", "+ 1, max(radius, other.radius)"),
    "last_heard_wins": ("ems", "H3", STOPPING, "message.serial > newest.serial", "True"),
    "no_generations": ("bas", "H4", STOPPING, "self.generation += 1", "pass"),
    "calm_ignores_radius": ("sps", "H5", STOPPING, " or other.radius != radius", ""),
    "stops_early": ("ems", "H6", STOPPING, "self.calm > self.radius", "self.calm >= self.radius"),
    "never_stops": ("bas", "H6", STOPPING, "self.calm > self.radius", "self.calm > 1 + self.radius"),
    "ignores_may_stop": ("ems", "H7", STOPPING, " or not self.may_stop", ""),
    "hears_old_epochs": ("sps", "H8", STOPPING, "if message.epoch != self.epoch:", "if message.epoch > self.epoch:"),
    "ignores_port_up": ("ems", "H9", STOPPING, "port_up = port_down", ""),
    "claims_any_done": ("bas", "H10", STOPPING, "self.agreed = self._answers.get(", "self.agreed = self.answer() or ("),
    "remembers_seven": ("ems", "H10", STOPPING, "ANSWERS_KEPT = 8", "ANSWERS_KEPT = 7"),
    "ignores_finished": ("ems", "H11", STOPPING, "self.conclude(GaveUp())", "pass"),
    "floats_in_done": ("ems", "H6", STDIO, "= node.outbox, []", f"= [(to, {FLOATED}) for to, it in node.outbox], []"),
    "no_goodbye": ("ems", "H12", STOPPING, "self.stop(goodbye)", "self.stop()"),
    "wrong_unit": ("ems", "E1", "nodeagent.estimators.logscale", "1 << (27 + bits", "1 << (26 + bits"),
    "little_endian_digest": ("ems", "E2", EMS, 'f">{len(codes)}H"', 'f"<{len(codes)}H"'),
    "overwrites_codes": ("ems", "E3", EMS, "if code > codes[trial]:", "if code != codes[trial]:"),
    "always_full": ("ems", "E4", EMS, "changes, key=len)", "changes * 99, key=len)"),
    "never_repairs": ("ems", "E5", EMS, "other.digest != self.digest", "False"),
    "drops_overtaken": ("ems", "E6", EMS, "monotone = True", "monotone = False"),
    "doubles_the_size": ("ems", "E7", EMS, "return self.estimate", "return 2 * self.estimate"),
    "flips_trials": ("bas", "B1", BAS, "bits(32) < chance", "bits(32) > chance"),
    "wide_totals": ("bas", "B2", BAS, ".bit_length() + 1)", ".bit_length() + 2)"),
    "forgets_its_degree": ("bas", "B3", BAS, "own - degree * given", "own - given"),
    "gives_in_debt": ("bas", "B4", BAS, " and held[-1] > 0", ""),
    "ignores_delay": ("bas", "B4", BAS, "8 + 4 * self.params.delay_ticks", "8"),
    "delays_eager_shares": ("bas", "B4", BAS, "return CAUTIOUS", "return 7, 8 + 4 * self.params.delay_ticks"),
    "ignores_over_relax": ("bas", "B4", BAS, "self.params.over_relax and ", ""),
    "takes_stale_totals": ("bas", "B5", STOPPING, "message.serial > newest.serial", "True"),
    "keeps_a_misfit": ("bas", "B6", BAS, "self.size, self.digest, self.estimate = 0, None, None", "pass"),
    "never_falls_back": ("bas", "B7", BAS, "self.fall_back()", "pass"),
    "counts_one_more": ("bas", "B8", BAS, "return self.size", "return self.size + 1"),
    "no_dither": ("sps", "F1", SPS_WIRE, "params.step + dither(tag)", "params.step"),
    "oversized_batches": ("sps", "F2", FLOODING, "self.params.batch", "99"),
    "float_batch_numbers": ("sps", "F2", FLOODING, "count, number, *self", "count, float(number), *self"),
    "digest_by_or": ("sps", "F3", FLOODING, "self.digest ^=", "self.digest |="),
    "never_forwards": ("sps", "F4", FLOODING, "not self._coverage.reaches_all(senders)", "not senders"),
    "never_asks": ("sps", "F5", SPS, "self.send((ASK, self.epoch, numbers), port)", "pass"),
    "never_repeats": ("sps", "F6", SPS, "self.stage.repeat(message.numbers)", "pass"),
    "miscounts_values": ("sps", "F7", SPS, "self.values_received += values", "self.values_received += 1"),
    "exits_at_a_wake": ("ems", "S1", STDIO, "node.round += 1", "sys.exit(3)"),
    "logs_to_stdout": ("ems", "S2", STDIO, "os.dup2(2, 1)", "print('starting', flush=True)"),
    "hides_its_epoch": ("ems", "S3", STDIO, "= node.epoch, node.answer_epoch,", "= 0, 0,"),
}
AGENTS = {
    "does_not_wait": ("ems", "T1", AGENT, "self._meet(0)", "pass"),
    "stuck_envelope_serial": ("ems", "T2", "nodeagent.transmitter", "serial + 1, crc32", "serial, crc32"),
    "takes_any_version": ("ems", "T3", WIRE, "version: Literal[1]", "version: int"),
    "skips_the_check": ("ems", "T4", STATION, " and crc32(payload) == envelope.check", ""),
    "leaves_early": ("ems", "T5", STATION, "all(peer.done_at < now", "any(peer.done_at < now"),
    "miscounts": ("ems", "T6", "nodeagent.ledger", "counts.deliveries +=", "counts.deliveries ="),
    "stops_when_late": ("ems", "T7", STATION, "life.start + NOTICE + 1", "0"),
    "built_in_stops_early": PROGRAMS["stops_early"],
}
# No bug, but a choice that the specification leaves open.
CHOICES = {"lists_no_ranks": ("sps", None, FLOODING, "ranks = self._ranks()", "ranks = []")}


def plant(module, sound, faulty):
    get_code = importlib.machinery.SourceFileLoader.get_code

    def edited(loader, name):
        if name != module:
            return get_code(loader, name)
        return loader.source_to_code(loader.get_source(name).replace(sound, faulty), loader.path)

    importlib.machinery.SourceFileLoader.get_code = edited


if __name__ == "__main__":
    plant(*(PROGRAMS | AGENTS | CHOICES)[sys.argv[1]][2:])
    if sys.argv[1] not in AGENTS:
        importlib.import_module(STDIO).serve()
    else:
        importlib.import_module("nodeagent.__main__").main()
