import { useMemo } from "preact/hooks";
import { address, rowsOf, useAnswer, useLater, useLatest, type Report } from "../api";
import { sum } from "../charts/plot";
import { deviceName } from "../format";
import { Await, Distrust, Findings } from "../parts";
import { commandOf, listed, picked } from "../session";
import { get, set } from "../state";
import { isOnDevice, markerBand } from "./bands";
import { Canvas } from "./canvas";
import { KeyList, useKeys } from "./keys";
import { around, homeOf, pathMarkers, stepMarkers, stepsOf } from "./markers";
import { Minimap } from "./minimap";
import { boundsOf, instantAt, type Details, type Hit, type Layout, type Track } from "./model";
import { recordedRows, Search } from "./search";
import { EventDetails, RangeTotals } from "./selection";
import * as view from "./view";

// With more events than this, the first picture does not wait for the steps.
const FEW_EVENTS = 300_000;

function isPicked(track: Track): boolean {
  const [hosts, devices] = [listed(picked("host")), listed(picked("device"))];
  const named = (name: string) => deviceName(name).toLowerCase();
  const isOwn = (device: string) => `${named(track.plane)}:`.startsWith(`${named(device)}:`);
  return (
    (!hosts || hosts.includes(track.host)) &&
    (!devices || !isOnDevice(track) || devices.some(isOwn))
  );
}

function Timeline({ layout }: { layout: Layout }) {
  const bounds = boundsOf(layout);
  const extent = { from: BigInt(layout.start), to: BigInt(layout.end) + 1n };
  const small = useMemo(() => sum(layout.tracks.map((t) => t.events)) < FEW_EVENTS, [layout]);
  const useSoon = small ? useAnswer : useLater;
  const timed = useSoon<Report>(address("analysis", { command: "steps" }));
  const settled = !!(timed.value ?? timed.error);
  const derived = useSoon<{ tracks: Track[] }>(settled ? address("derived") : undefined);
  const tracks = useMemo(
    () => [...layout.tracks, ...(derived.value?.tracks ?? [])].filter(isPicked),
    [layout, derived.value, picked("host"), picked("device")],
  );
  const steps = useMemo(() => stepsOf(rowsOf(timed.value, "steps"), extent.to), [timed.value]);
  const home = useMemo(
    () => homeOf(steps, bounds),
    [steps, picked("step"), picked("from"), picked("to")],
  );
  const limits = { bounds, home };
  const step = get("path");
  const path = useAnswer<Report>(step && address("analysis", { command: "whatif", step }));
  const leading = useMemo(
    () => [
      ...markerBand("steps", "Steps", stepMarkers(steps)),
      ...markerBand("path", "Critical path", pathMarkers(rowsOf(path.value, "critical_path"))),
    ],
    [steps, path.value],
  );
  const [event, range, find] = [view.selectedEvent(), view.selectedRange(), get("find")];
  const details = useLatest<Details>(event && address("event", event));
  const hits = useAnswer<Hit>(find && address("search", { find, rows: recordedRows(tracks) }));

  const stepInView = (offset: number) => {
    const middle = instantAt(view.currentSpan(limits), 0.5);
    const after = steps.findIndex(({ to }) => to > middle);
    return steps[(after < 0 ? steps.length - 1 : after) + offset];
  };
  const showStep = (offset: number) => {
    const next = stepInView(offset);
    if (next) view.show(around(next));
  };
  const togglePath = () => set({ path: step ? undefined : stepInView(0)?.row.step?.toString() });
  const toggleKeys = () => set({ keys: get("keys") ? undefined : "1" });
  useKeys({
    "[": () => showStep(-1),
    "]": () => showStep(1),
    "?": toggleKeys,
    KeyT: () => view.show(),
    Digit0: () => view.show(bounds),
    Escape: () => (get("keys") ? toggleKeys() : get("panel") || view.select(null)),
  });

  if (small && !settled) return <p class="loading">Reading…</p>;
  const hidden = view.choices().hidden.size;
  const findings = timed.value?.findings ?? layout.findings;
  const error = derived.error ?? path.error;
  return (
    <div class="timeline">
      <Distrust findings={findings} />
      <header>
        <Search tracks={tracks} limits={limits} all={hits} settled={settled} />
        {hidden > 0 && <button onClick={() => set({ hidden: "" })}>Show {hidden} hidden</button>}
        {steps.length > 0 && commandOf("whatif") && (
          <button aria-pressed={!!step} onClick={togglePath}>
            {step && path.value && rowsOf(path.value, "critical_path").length === 0
              ? "No critical path: this step's replay misses"
              : "Critical path"}
          </button>
        )}
        {home !== bounds && steps.length > 0 && (
          <button onClick={() => view.show()}>
            {picked("step") ? "Picked steps" : "Typical step"}
          </button>
        )}
        <button onClick={() => view.show(bounds)}>Show all</button>
        <button aria-pressed={!!get("keys")} onClick={toggleKeys}>
          Keys (?)
        </button>
      </header>
      <Findings findings={findings} folded />
      {error && <Await answer={{ error }} show={() => null} />}
      <Minimap tracks={tracks} limits={limits} extent={extent} hits={hits.value?.spread} />
      <Canvas
        {...{ tracks, leading, limits }}
        manyHosts={layout.tracks.some(({ host }) => host !== layout.tracks[0]?.host)}
        selected={details.value}
        waiting={
          !(derived.value ?? derived.error) ||
          !!get("jump") ||
          (!!step && !path.value && !path.error)
        }
      />
      {get("keys") && <KeyList />}
      {(event || range) && (
        <aside aria-label="Selection">
          <button class="close" aria-label="Close" onClick={() => view.select(null)}>
            ×
          </button>
          {range ? (
            <RangeTotals range={range} tracks={tracks} />
          ) : (
            <Await
              answer={details}
              show={(value) => <EventDetails details={value} limits={limits} />}
            />
          )}
        </aside>
      )}
    </div>
  );
}

export function TimelinePage() {
  return (
    <Await
      answer={useAnswer<Layout>(address("layout"))}
      show={(layout) => <Timeline layout={layout} />}
    />
  );
}
