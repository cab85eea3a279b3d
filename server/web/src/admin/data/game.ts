/** The section of a leader's own teams, which never reach OSM. */
export const gameSection = 0;
