// The open question and the part that is scored are in the address, so a reload keeps them.

const given = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const period = () => (given().scored === "second-half" ? "late" : "whole");
export const chosenName = () => given().question;

/** The address with some parts changed, or taken out by null. */
export function addressWith(changes) {
  const parts = Object.entries({ ...given(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}
