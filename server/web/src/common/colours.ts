export const colours = ["red", "green", "blue", "yellow", "cyan", "magenta", "orange", "white"] as const;

type Colour = (typeof colours)[number];

const isColour = (word: string): word is Colour => colours.some((colour) => colour === word);

/** Gives each patrol the leaders' choice, else the colour in a name like "Red Six", else one that is spare. The Pi's board agrees. */
export function colourPatrols<T extends { id: string; name: string }>(patrols: T[], chosen?: Record<string, string> | null): (T & { colour: Colour })[] {
  const own = patrols.map(({ id, name }) => [chosen?.[id] ?? "", ...name.toLowerCase().split(/[^\p{L}\p{N}]+/u)].find(isColour));
  const spare = colours.filter((colour) => !own.includes(colour));
  let next = 0;
  return patrols.map((patrol, i) => ({ ...patrol, colour: own[i] ?? spare[next++ % spare.length] ?? "white" }));
}
