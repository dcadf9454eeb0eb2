import { randomBytes, scryptSync } from "node:crypto";

const SCRYPT_OPTIONS = { N: 1024 };

export function hashPassword(password, salt = randomBytes(12).toString("hex")) {
  const hash = scryptSync(password, salt, 32, SCRYPT_OPTIONS).toString("hex");
  return { salt, hash };
}
