// Drives one page of Chromium for testkit.Page. Each line of input is a method of Playwright's Page
// and its arguments, and each line of output is what that returned or threw.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [executablePath, options] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: executablePath || undefined });
const page = await browser.newPage(JSON.parse(options));
page.setDefaultTimeout(120_000);
page.on("pageerror", (error) => console.error(error));

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await page[method](...args).then((value) => (method === "goto" ? null : value)) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
