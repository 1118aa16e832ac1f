// The server's replies. A report has them built in, and asks nothing.
import { useEffect, useRef, useState } from "preact/hooks";
import { get } from "./state";

export type Value = string | number | boolean | null;
export type Row = Record<string, Value>;

export interface Column {
  name: string;
  title: string;
  kind: string;
  detail: boolean;
}
export interface Table {
  name: string;
  columns: Column[];
  rows: Value[][];
}
export interface Finding {
  code: string;
  severity: string;
  message: string;
}
export interface Report {
  tables: Table[];
  findings: Finding[];
}
export interface Option {
  name: string;
  help: string;
  fallback: string;
  choices: string[];
  flag: boolean;
  list: boolean;
}
export interface Command {
  name: string;
  summary: string;
  options: Option[];
}
export interface Subject {
  title: string;
  is_profile: boolean;
  commands: Command[];
  /** Of a diff, the subjects that are its base's runs, and its candidate's. */
  sides: [number[], number[]] | null;
}
export interface Session {
  subjects: Subject[];
  /** By the code of a profile's finding or advice, the command that shows what it is about. */
  evidence: Record<string, string>;
  filters: string[];
  /** The filters that the pickers start with. */
  picks: [filter: string, value: string][];
  findings: Finding[];
}
export interface Counters {
  start: string;
  end: string;
  counters: { name: string; levels: (number | null)[] }[];
}

export type Parameters = Record<string, string | number | bigint | string[] | undefined>;

interface BuiltInAnswer {
  route: string;
  parameters: Record<string, string>;
  reply: unknown;
}

const builtInText = document.getElementById("data")?.textContent;
const builtIn = builtInText
  ? new Map(
      (JSON.parse(builtInText) as BuiltInAnswer[]).map(({ route, parameters, reply }) => [
        address(route, parameters),
        reply,
      ]),
    )
  : undefined;
const token = new URLSearchParams(location.search).get("token");

export const isReport = builtIn !== undefined;

export function address(route: string, parameters: Parameters = {}): string {
  const query = new URLSearchParams();
  const subject = route === "session" ? undefined : (get("subject") ?? 0);
  for (const [key, value] of Object.entries({ subject, ...parameters })) {
    for (const each of [value ?? []].flat()) query.append(key, String(each));
  }
  query.sort();
  return `${route}?${query}`;
}

export function isAvailable(at: string): boolean {
  return !builtIn || builtIn.has(at);
}

async function request(at: string): Promise<unknown> {
  let reply = builtIn?.get(at) ?? {
    error: "This report does not hold that; `xplainer view` does.",
  };
  if (!builtIn) {
    const response = await fetch(
      `api/${at}${token ? `&token=${encodeURIComponent(token)}` : ""}`,
    ).catch(() => {
      throw new Error("The viewer does not answer; start `xplainer view` again.");
    });
    reply = (await response.json()) as object;
  }
  const { error } = reply as { error?: string };
  if (error) throw new Error(error);
  return reply;
}

interface Asked {
  reply: Promise<unknown>;
  value?: unknown;
}

const MOST_KEPT = 24;
const QUIET_MS = 150;

// Pages, panels and pickers share analyses, so the latest ones are kept.
const kept = new Map<string, Asked>();
let inFlight = 0;
let lastAnswered = 0;

const known = (at: string | undefined) => kept.get(at ?? "")?.value;

export function ask<T>(at: string): Promise<T> {
  let entry = kept.get(at);
  if (!entry) {
    inFlight++;
    const asked: Asked = {
      reply: request(at).finally(() => {
        inFlight--;
        lastAnswered = performance.now();
      }),
    };
    asked.reply.then(
      (value) => (asked.value = value),
      () => kept.delete(at),
    );
    entry = asked;
  }
  if (at.startsWith("analysis?")) {
    kept.delete(at);
    kept.set(at, entry);
    for (const oldest of [...kept.keys()].slice(0, -MOST_KEPT)) kept.delete(oldest);
  }
  return entry.reply as Promise<T>;
}

export interface Answer<T> {
  at?: string;
  value?: T;
  error?: string;
}

/** The latest answer, maybe to an earlier question. Questions that pile up meanwhile are dropped. */
export function useLatest<T>(at: string | undefined): Answer<T> {
  const [answer, setAnswer] = useState<Answer<T>>({});
  const busy = useRef(false);
  useEffect(() => {
    if (at === undefined || busy.current || answer.at === at) return;
    busy.current = true;
    const finish = (result: Answer<T>) => {
      busy.current = false;
      setAnswer({ at, ...result });
    };
    ask<T>(at).then(
      (value) => finish({ value }),
      (error: Error) => finish({ error: error.message }),
    );
  }, [at, answer]);
  return at === undefined ? {} : answer;
}

/** The answer to exactly this question, or nothing yet. */
export function useAnswer<T>(at: string | undefined): Answer<T> {
  const answer = useLatest<T>(at);
  return answer.at === at ? answer : { at, value: known(at) as T | undefined };
}

/** As `useAnswer`, for what can wait until the page has all that it asked for. */
export function useLater<T>(at: string | undefined): Answer<T> {
  const [quietFor, setQuietFor] = useState<string>();
  useEffect(() => {
    if (at === undefined) return;
    const timer = setInterval(() => {
      if (inFlight > 0 || performance.now() - lastAnswered < QUIET_MS) return;
      clearInterval(timer);
      setQuietFor(at);
    }, QUIET_MS);
    return () => clearInterval(timer);
  }, [at]);
  return useAnswer(at === quietFor || known(at) ? at : undefined);
}

export function named(table: Table, values: Value[]): Row {
  return Object.fromEntries(table.columns.map((column, i) => [column.name, values[i] ?? null]));
}

export const tableOf = (report: Report | undefined, name: string) =>
  report?.tables.find((table) => table.name === name);

const namedRows = new WeakMap<Table, Row[]>();

export function rowsOf(report: Report | undefined, name: string): readonly Row[] {
  const table = tableOf(report, name);
  if (!table) return [];
  const rows = namedRows.get(table) ?? table.rows.map((values) => named(table, values));
  namedRows.set(table, rows);
  return rows;
}
