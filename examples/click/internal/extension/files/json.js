// JSON whose numbers stay exact: a 64-bit id does not fit a JavaScript number.

const exact = /** @type {JSON & {rawJSON(text: string): object, isRawJSON(value: unknown): boolean}} */ (JSON);

/**
 * Returns undefined for text that is not JSON.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  try {
    return JSON.parse(text, (_, value, /** @type {{source?: string}} */ context = {}) =>
      Number.isInteger(value) && !Number.isSafeInteger(value) && context.source ? exact.rawJSON(context.source) : value,
    );
  } catch {
    return undefined;
  }
}

/** @param {unknown} value */
export function isNumber(value) {
  return typeof value === "number" || exact.isRawJSON(value);
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
}
