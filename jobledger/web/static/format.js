// Figures and times as text. What is unknown is a dash, never 0.

const UNKNOWN = "–";
const known = (format) => (value, ...rest) => (value == null ? UNKNOWN : format(value, ...rest));
const numbers = (options) => new Intl.NumberFormat("en", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const threeDigits = numbers({ maximumSignificantDigits: 3 });

export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const number = known((value) => (Math.abs(value) >= 100 ? whole : threeDigits)(value));
export const percent = known(numbers({ style: "percent" }));
export const name = (value) => value ?? "(none)";

export const duration = known((seconds) => {
  if (seconds < 59.5) return `${seconds < 10 ? Number(seconds.toFixed(1)) : whole(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Number((minutes / 60).toFixed(1))} h`;
  return `${Number((minutes / 1440).toFixed(1))} days`;
});

// Swedish writes times as ISO 8601 does.
export const time = known((at, timeZone) => new Date(at).toLocaleString("sv", { timeZone }));
export const day = (at, timeZone) => time(at, timeZone).slice(0, 10);
