export const signed = (points: number): string => (points < 0 ? `−${-points}` : `+${points}`);

export const figure = (total: number): string => String(total).replace("-", "−");

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? "" : "s"}`;

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const secondsFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dayFormat = new Intl.DateTimeFormat(undefined, { weekday: "short", day: "numeric", month: "short" });
const otherYearFormat = new Intl.DateTimeFormat(undefined, { weekday: "short", day: "numeric", month: "short", year: "numeric" });
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

type Time = string | number;

const isToday = (time: Time): boolean => new Date(time).toDateString() === new Date().toDateString();

export const clock = (time: Time): string => clockFormat.format(new Date(time));

const isThisYear = (time: Time): boolean => new Date(time).getFullYear() === new Date().getFullYear();

export const day = (time: Time): string => (isToday(time) ? "Today" : (isThisYear(time) ? dayFormat : otherYearFormat).format(new Date(time)));

export const date = (time: Time): string => dateFormat.format(new Date(time));

/** Writes a day of this phone's as the server does: 2026-12-18. */
export const isoDay = (time: number): string => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

export const moment = (time: Time): string => (isToday(time) ? clock(time) : `${day(time)}, ${clock(time)}`);

export const nextTry = (time: Time | undefined): string => (time ? ` Next try ${isToday(time) ? secondsFormat.format(new Date(time)) : moment(time)}.` : "");

export const listChanges = (changes: { patrolName: string; points: number }[]): string =>
  changes.map(({ patrolName, points }) => `${patrolName}\u00a0${signed(points)}`).join(", ");

let caretaker: string | undefined;

/** Sets the contact that follows each message about whoever runs the server. */
export const setCaretaker = (contact?: string): void => void (caretaker = contact);

const withContact = (message: string): string => (caretaker && /whoever runs/i.test(message) ? `${message} Contact: ${caretaker}` : message);

/** The server says "this leader", since it does not know who will read it. With no name, the leader is the reader. */
export const aboutLeader = (message: string, name?: string): string =>
  withContact(name ? message.replace("this leader", () => name) : message.replace("this leader's", "your").replace("this leader", "you").replace("when they sign in", "when you sign in"));
