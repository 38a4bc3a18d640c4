// A zip file, made in the browser so that it needs no server. Photos are compressed already, so nothing is deflated.

const UTF8_NAMES = 0x800;
const MOST_BYTES = 2 ** 32 - 1;

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

function crc32(bytes) {
  let crc = ~0;
  for (let at = 0; at < bytes.length; at++) crc = CRC_TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc;
}

const u16 = (value) => Uint8Array.of(value, value >>> 8);
const u32 = (value) => Uint8Array.of(value, value >>> 8, value >>> 16, value >>> 24);

function dosTime(now) {
  const date = (now.getFullYear() - 1980) << 9 | (now.getMonth() + 1) << 5 | now.getDate();
  return date << 16 | now.getHours() << 11 | now.getMinutes() << 5;
}

/** `files` has a text or a blob for each path. */
export async function zip(files) {
  const entries = [], directory = [];
  let offset = 0;
  for (const [path, content] of Object.entries(files)) {
    const blob = new Blob([content]), name = new TextEncoder().encode(path);
    const crc = crc32(new Uint8Array(await blob.arrayBuffer()));
    const [version, method, extraLength] = [u16(20), u16(0), u16(0)];
    const sizes = [u32(blob.size), u32(blob.size), u16(name.length), extraLength];
    const header = [version, u16(UTF8_NAMES), method, u32(dosTime(new Date())), u32(crc), ...sizes];
    const noCommentOrAttributes = new Uint8Array(10);
    entries.push(new Blob(["PK\x03\x04", ...header, name, blob]));
    directory.push("PK\x01\x02", version, ...header, noCommentOrAttributes, u32(offset), name);
    offset += entries.at(-1).size;
  }
  if (offset > MOST_BYTES) throw new Error("It would pass 4 GB. Drop some photos.");
  const listing = new Blob(directory), number = u16(entries.length);
  const end = ["PK\x05\x06", u32(0), number, number, u32(listing.size), u32(offset), u16(0)];
  return new Blob([...entries, listing, ...end], { type: "application/zip" });
}
