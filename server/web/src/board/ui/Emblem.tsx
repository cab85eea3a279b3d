import type { Standing } from "../scores.ts";
import { drawable } from "./layout.ts";

/** A patrol's emblem, or else the first letter of its name. */
export const Emblem = ({ patrol: { emblem, name } }: { patrol: Standing }) => (
  <span class="emblem" aria-hidden="true">
    {drawable(emblem) ?? <span class="initial">{/[\p{L}\p{N}]/u.exec(name)?.[0].toUpperCase()}</span>}
  </span>
);

export const Crown = () => (
  <svg class="crown" viewBox="0 0 16 10" aria-hidden="true">
    <path d="M2 10 0 2l4.5 3L8 0l3.5 5L16 2l-2 8z" />
  </svg>
);
