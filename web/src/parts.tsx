// Pieces that every page uses.
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Answer, Finding, Report, Value } from "./api";
import { counted, title, UNKNOWN } from "./format";
import { shortened } from "./names";
import { evidencePage, subjectAt, takesPicks } from "./session";
import { get, href } from "./state";

const TIP_LETTERS = 600;

interface CardProps {
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, tools, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Await<T>(props: { answer: Answer<T>; show: (value: T) => ComponentChildren }) {
  const { value, error } = props.answer;
  if (value !== undefined) return <>{props.show(value)}</>;
  if (error === undefined) return <p class="loading">Reading…</p>;
  return (
    <p class="finding error" role="alert">
      {error}
    </p>
  );
}

/** Text whose `quoted` parts are code. */
export function Prose({ text }: { text: Value | undefined }) {
  const parts = String(text ?? "").split("`");
  return <>{parts.map((part, i) => (i % 2 ? <code>{part}</code> : part))}</>;
}

function FindingLine({ code, severity, message }: Finding) {
  const page = subjectAt()?.is_profile ? evidencePage(code) : undefined;
  return (
    <p class={`finding ${severity}`}>
      <small>{code}</small> <Prose text={message} />{" "}
      {page && page !== get("page") && severity !== "error" && (
        <a href={href(page)}>{title(page)} →</a>
      )}
    </p>
  );
}

const ofSeverity = (findings: Finding[], severity: string) =>
  findings.filter((finding) => finding.severity === severity && !voidsResult(finding));

/** Without a host's devices, a chart would show something else in their place. */
export const hasDevices = (findings: Finding[]) =>
  !findings.some(({ code }) => code === "no_device_data");

export const voidsResult = ({ severity, code }: Finding) =>
  severity === "error" || code === "unrecorded_devices";

/** What must be read before any figure. Each message ends with its remedy. */
export function Distrust({ findings }: { findings: Finding[] }) {
  if (!findings.some(voidsResult)) return null;
  return (
    <section class="distrust" aria-label="Missing data">
      <h2>
        {takesPicks() ? "This capture cannot be trusted: data is missing" : "Data is missing"}
      </h2>
      {findings.filter(voidsResult).map(FindingLine)}
    </section>
  );
}

/** The warnings, and on request the notes. With `folded`, both are on request. */
export function Findings({ findings, folded }: { findings: Finding[]; folded?: boolean }) {
  const [warnings, notes] = [ofSeverity(findings, "warning"), ofSeverity(findings, "info")];
  if (warnings.length + notes.length === 0) return null;
  const hidden = folded ? [...warnings, ...notes] : notes;
  return (
    <div class="findings">
      {!folded && warnings.map(FindingLine)}
      {hidden.length > 0 && (
        <details>
          <summary>
            {counted(hidden.length, folded && warnings.length > 0 ? "finding" : "note")}:{" "}
            {[...new Set(hidden.map(({ code }) => code.replaceAll("_", " ")))].join(", ")}
          </summary>
          {hidden.map(FindingLine)}
        </details>
      )}
    </div>
  );
}

export type Fact = [name: string, value: ComponentChildren];

/** Leaves out what is unknown. */
export function Facts({ facts }: { facts: Fact[] }) {
  const known = facts.filter(([, value]) => value && value !== UNKNOWN);
  return <dl>{known.map(([name, value]) => [<dt>{name}</dt>, <dd>{value}</dd>])}</dl>;
}

export function Links({ links }: { links: [label: string, link: string | undefined][] }) {
  return <div class="actions">{links.map(([label, to]) => to && <a href={to}>{label} →</a>)}</div>;
}

export function Figures({ figures }: { figures: [string, string, string?][] }) {
  return (
    <div class="figures">
      {figures.map(([label, value, tone]) => (
        <div>
          <span>{label}</span>
          <b class={tone}>{value}</b>
        </div>
      ))}
    </div>
  );
}

export function Legend({ entries }: { entries: [string, string][] }) {
  return (
    <span class="legend">
      {entries.map(([tone, label]) => (
        <span>
          <i class={tone} />
          {label}
        </span>
      ))}
    </span>
  );
}

/** Shows the `data-tip` of whatever is under the pointer, at once. */
export function Tooltip() {
  const [tip, setTip] = useState<{ text: string; x: number; y: number }>();
  useEffect(() => {
    const move = ({ target, clientX: x, clientY: y }: PointerEvent) => {
      const text = (target as Element).closest?.("[data-tip]")?.getAttribute("data-tip");
      setTip(text ? { text, x, y } : undefined);
    };
    addEventListener("pointermove", move);
    addEventListener("hashchange", () => setTip(undefined));
  }, []);
  return tip ? <Tip {...tip} /> : null;
}

/** `x` and `y` are in the window. It opens towards the middle. */
export function Tip({ text, x, y }: { text: string; x: number; y: number }) {
  const [heading, ...lines] = text.split("\n");
  const style = {
    ...(x < innerWidth / 2 ? { left: `${x + 12}px` } : { right: `${innerWidth - x + 12}px` }),
    ...(y < innerHeight - 160 ? { top: `${y + 16}px` } : { bottom: `${innerHeight - y + 10}px` }),
  };
  return (
    <div class="tip" role="tooltip" style={style}>
      <b>{shortened(heading ?? "", TIP_LETTERS)}</b>
      {lines.map((line) => line && <div>{shortened(line, TIP_LETTERS)}</div>)}
    </div>
  );
}

interface PageProps {
  title: string;
  summary: string;
  options?: ComponentChildren;
  answer: Answer<Report>;
  show: (report: Report) => ComponentChildren;
}

export function Page({ title, summary, options, answer, show }: PageProps) {
  return (
    <div class="page">
      <Distrust findings={answer.value?.findings ?? []} />
      <header>
        <h1>
          {title} <small>{summary}</small>
        </h1>
        {options}
      </header>
      <Await answer={answer} show={show} />
    </div>
  );
}
