// Formatting of a hypergraph's times. Only `statistics.time_unit` says whether they are dates, never their magnitude.

import { formatCount, formatNumber } from "./format.js";

const SECONDS_PER_DAY = 86_400;
const SECONDS_PER_UNIT = {
  unix_seconds: 1,
  unix_milliseconds: 1e-3,
  unix_microseconds: 1e-6,
  unix_nanoseconds: 1e-9,
  milliseconds: 1e-3,
  seconds: 1,
  minutes: 60,
  hours: 3600,
  days: SECONDS_PER_DAY,
  years: 365.25 * SECONDS_PER_DAY,
};
export const TIME_UNITS = Object.keys(SECONDS_PER_UNIT);

export const hasDates = ({ statistics }) => Boolean(statistics.time_unit?.startsWith("unix_"));

/** Returns null if the times of `hypergraph` are not dates, or if `time` is outside the range of `Date`. */
function convertToDate(time, hypergraph) {
  const date = new Date(hasDates(hypergraph) ? 1000 * time * SECONDS_PER_UNIT[hypergraph.statistics.time_unit] : NaN);
  return Number.isNaN(date.getTime()) ? null : date;
}

/** Returns `[count, noun]` in the largest unit that `length` reaches, or null if the unit of the times is unknown. */
function convertToDuration(length, { statistics: { time_unit: unit } }) {
  if (!unit) return null;
  const seconds = length * SECONDS_PER_UNIT[unit];
  const displayUnits = unit === "years" ? [unit] : ["days", "hours", "minutes", "seconds"];
  const displayUnit = displayUnits.find((name) => seconds >= SECONDS_PER_UNIT[name]) ?? displayUnits.at(-1);
  return [Number((seconds / SECONDS_PER_UNIT[displayUnit]).toPrecision(12)), displayUnit.slice(0, -1)];
}

export const formatTime = (time, hypergraph) =>
  convertToDate(time, hypergraph)?.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" }) ??
  String(Number(time.toFixed(1)));

export function formatTimeSpan(length, hypergraph) {
  const duration = convertToDuration(length, hypergraph);
  return duration ? formatCount(...duration) : formatNumber(length);
}

/** Formats `time` as the API's `cut_off` accepts it. */
export const formatTimeInput = (time, hypergraph) =>
  convertToDate(time, hypergraph)?.toISOString().replace("T00:00:00.000Z", "") ?? time;

/** Formats `length` as the API's `horizon` accepts it. */
export function formatTimeSpanInput(length, hypergraph) {
  const [count, noun] = convertToDuration(length, hypergraph) ?? [];
  return noun ? `${count} ${noun}${count === 1 ? "" : "s"}` : length;
}
