export const ordinal = (place: number): string => `${place}${{ one: "st", two: "nd", few: "rd" }[new Intl.PluralRules("en", { type: "ordinal" }).select(place) as string] ?? "th"}`;
