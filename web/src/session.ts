// The inputs on show, and their analyses under the pickers' filters.
import { address, isReport, useAnswer } from "./api";
import type { Answer, Parameters, Report, Session, Subject } from "./api";
import { get, PICKERS } from "./state";

export type Filter = keyof typeof PICKERS;

/** In the URL, undoes a filter that the command line gave. */
export const ALL = "*";

let session: Session = { subjects: [], evidence: {}, filters: [], picks: [], findings: [] };

export function setSession(value: Session) {
  session = value;
}

export const subjectNumber = () => Number(get("subject") ?? 0);
export const subjectAt = (number = subjectNumber()): Subject | undefined =>
  session.subjects[number];
export const commandOf = (name: string, subject = subjectAt()) =>
  subject?.commands.find((command) => command.name === name);
/** The page that holds the evidence for a profile's finding or advice. */
export const evidencePage = (code: string) => commandOf(session.evidence[code] ?? "")?.name;

export const sidesOf = () => subjectAt()?.sides;
export const takesPicks = () => !!subjectAt()?.is_profile || !!sidesOf();
export const isPicker = (option: string) => takesPicks() && option in PICKERS;
export const firstPick = (filter: Filter) =>
  session.picks.flatMap(([name, value]) => (name === filter ? [value] : [])).join(", ") ||
  undefined;

export function picked(filter: Filter): string | undefined {
  if (isReport || !takesPicks()) return undefined;
  const value = get(PICKERS[filter]) ?? firstPick(filter);
  return value === ALL ? undefined : value;
}

export const listed = (text: string | undefined) => text?.split(/\s*,\s*/);

export function analysisAddress(command: string, options: Parameters = {}): string {
  const picks: Parameters = {};
  for (const { name, list } of commandOf(command)?.options ?? []) {
    if (!isPicker(name)) continue;
    const value = picked(name as Filter);
    picks[name] = list ? listed(value) : value;
  }
  return address("analysis", { command, ...picks, ...options });
}

export function useAnalysis(command: string, options: Parameters = {}): Answer<Report> {
  return useAnswer(analysisAddress(command, options));
}
