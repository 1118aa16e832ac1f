// Where a name leads.
import { isReport, type Row, type Value } from "./api";
import { deviceName } from "./format";
import { subjectAt } from "./session";
import { get, here, href, type Changes } from "./state";

const text = (value: Value | undefined) => (value ?? undefined)?.toString();

export function timelineLink(changes: Changes): string | undefined {
  return isReport ? undefined : href("timeline", changes);
}

export const CLOSED_PANEL = { panel: undefined, of: undefined, in: undefined };

/** The panel about `of`, which is `within` a program or a host. */
export function panel(kind: string, of: Value | undefined, within?: Value): Changes {
  return { panel: kind, of: text(of), in: text(within) };
}

export const opLink = (name: Value | undefined, program?: Value) =>
  here(panel("op", name, program));
export const stepLink = (row: Row) => here(panel("step", row.step));

/** Finds the events of a row of `ops --by`, or with `name` those so named. */
function searchFor(by: string, row: Row): string {
  return `${by}=${row.name}${by !== "name" && row.program_id ? ` program=${row.program_id}` : ""}`;
}

export const eventsLink = (by: string, row: Row, changes: Changes = {}) =>
  timelineLink({ find: searchFor(by, row), jump: "1", ...changes });

/** The timeline at a row's own stretch of time. */
export function spanLink(row: Row): string | undefined {
  const length = row.period_ps ?? row.duration_ps;
  if (row.start_ps === undefined || row.start_ps === null || !length) return undefined;
  const [from, ps] = [BigInt(row.start_ps), BigInt(length)];
  const margin = ps / (row.period_ps ? 50n : 2n);
  return timelineLink({ from: String(from - margin), to: String(from + ps + margin) });
}

/** The groupings that are columns of `ops`, so that a group's ops can be listed. */
const LISTED = ["scope", "category", "source", "module"];

/** From a row of `ops --by` to its op, its ops, or else its events. */
export function groupLink(by: string, row: Row, changes?: Changes): string | undefined {
  const op = panel("op", row.name, row.program_id);
  if (by === "op") return changes ? href("ops", { ...op, ...changes }) : here(op);
  if (!LISTED.includes(by)) return eventsLink(by, row, changes);
  return href("ops", { group: `${by}=${row.name}`, ...changes });
}

const CAUSES = [
  "input",
  "compile",
  "dispatch",
  "transfer",
  "host",
  "sync",
  "allocator",
  "unexplained",
];

/** An idle row has the name of what the host did meanwhile, or else that of its cause. */
export function idleLink(row: Row, changes: Changes = {}): string | undefined {
  const name = String(row.name);
  if (isReport || name === row.cause || CAUSES.includes(name)) {
    return get("page") === "idle" ? undefined : href("idle", { "idle.filter": name, ...changes });
  }
  // A compile has the name of the function that was compiled, which only the call's name holds.
  const find = row.cause === "compile" ? name : `name=${name}`;
  return timelineLink({ find, jump: "1", ...changes });
}

export const budgetLink = (by: string, row: Row, changes?: Changes) =>
  row.kind === "idle" ? idleLink(row, changes) : groupLink(by, row, changes);

function nameLink(table: string, row: Row, by: string): string | undefined {
  if (row.opcode) return opLink(row.name, row.program_id);
  switch (table) {
    case "ops":
      return groupLink(by, row);
    case "scopes":
      return groupLink("scope", row);
    case "budget":
      return budgetLink(by, row);
    case "idle":
      return idleLink(row);
    case "roofline":
    case "buffers":
    case "collectives":
    case "copies":
      return opLink(row.name, row.program_id ?? row.module);
    case "calls":
      return groupLink(row.name === row.module ? "module" : "scope", row);
    case "modules":
      return row.ops_run ? groupLink("module", row) : undefined;
    case "totals":
      return here({ find: searchFor(by, row), jump: "1" });
    case "events":
    case "regions":
      return eventsLink("name", row);
  }
  return spanLink(row);
}

/** Where a table's cell leads. `by` is what the rows of a grouped table stand for. */
export function cellLink(table: string, row: Row, column: string, by: string): string | undefined {
  if (row[column] === null) return undefined;
  if (table === "causes" && column === "name") return causeLink(row);
  if (!subjectAt()?.is_profile) return undefined;
  switch (column) {
    case "name":
      return nameLink(table, row, by);
    case "step":
      return stepLink(row);
    case "device":
      return table === "stragglers" || table === "devices" ? deviceLink(row) : undefined;
    case "next_op":
      return opLink(row.next_op);
    case "scope":
    case "source":
      return table === "ops" ? groupLink(column, { name: row[column] ?? null }) : undefined;
  }
  return undefined;
}

export const causeLink = (row: Row) =>
  here(panel("cause", row.name, [row.kind, row.cause, row.call].join(" ").trim()));
export const deviceLink = (row: Row) => here(panel("device", deviceName(row.device), row.host));
