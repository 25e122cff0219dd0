// @ts-check
// Numbers and times as people read them.
import { h } from "./dom.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name Such as "rate_limited". */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {string} time @param {Intl.DateTimeFormatOptions} options */
export const local = (time, options) => new Date(time).toLocaleString(undefined, { hourCycle: "h23", ...options }).replace(/\s/g, " ");

/** @param {string} time */
export const fullTime = (time) => local(time, { dateStyle: "medium", timeStyle: "medium" });

/** The time of day, with the date unless it is today's. @param {string} time */
export function clock(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return h("time", { datetime: time, title: fullTime(time) }, today ? local(time, { timeStyle: "medium" }) : fullTime(time));
}

/** Such as "in 3 days". @param {string} time */
export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  /** @type {[Intl.RelativeTimeFormatUnit, number][]} */
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit);
}
