// Shift the wall clock of `scope` by `getOffsetMs()` and, given a `seed`, seed its RNGs.
// Pages and Node servers both run this function.
function installDeterminism(scope, getOffsetMs, seed) {
  const RealDate = scope.Date;
  const realNow = RealDate.now;
  const getShiftedTime = () => Math.floor(realNow() + getOffsetMs());
  RealDate.now = getShiftedTime;
  scope.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(getShiftedTime()).toString(),
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length ? args : [getShiftedTime()], newTarget),
  });
  const formatPrototype = scope.Intl.DateTimeFormat.prototype;
  const { get } = Object.getOwnPropertyDescriptor(formatPrototype, "format");
  Object.defineProperty(formatPrototype, "format", {
    get() {
      const format = get.call(this);
      return (date = getShiftedTime()) => format(date);
    },
  });
  if (!seed) return null;

  let state = 0;
  for (const character of seed) state = (Math.imul(state, 31) + character.charCodeAt(0)) | 0;
  const generateUint32 = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return (mixed ^ (mixed >>> 16)) >>> 0;
  };
  const fillArray = (array) => {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    for (let i = 0; i < bytes.length; i++) bytes[i] = generateUint32();
    return array;
  };
  const generateHexDigit = () => (generateUint32() % 16).toString(16);
  const generateUuid = () => "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx".replace(/x/g, generateHexDigit);
  scope.Math.random = () => generateUint32() / 2 ** 32;
  if (scope.crypto) {
    Object.assign(scope.crypto, { getRandomValues: fillArray, randomUUID: generateUuid });
  }
  return { fillArray, generateUuid };
}
if (typeof module === "object") module.exports = installDeterminism;
