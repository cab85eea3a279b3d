// Reads and writes all that the app keeps in IndexedDB.
import type { Page } from "@playwright/test";

export interface Dump {
  version: number;
  stores: Record<string, { keyPath: string | string[] | null; autoIncrement: boolean; keys: IDBValidKey[]; values: unknown[] }>;
}

export function dump(page: Page): Promise<Dump> {
  return page.evaluate(async () => {
    const result = <T>(request: IDBRequest<T>): Promise<T> =>
      new Promise((resolve, reject) => {
        request.onsuccess = () => resolve(request.result);
        request.onerror = () => reject(new Error(String(request.error)));
      });
    const db = await result(indexedDB.open("patrolsync"));
    const tx = db.transaction([...db.objectStoreNames]);
    const stores: Dump["stores"] = {};
    for (const name of db.objectStoreNames) {
      const store = tx.objectStore(name);
      if (store.indexNames.length > 0) throw new Error("a dump must learn to keep indexes");
      const { keyPath, autoIncrement } = store;
      stores[name] = { keyPath, autoIncrement, keys: await result(store.getAllKeys()), values: await result(store.getAll()) };
    }
    db.close();
    return { version: db.version, stores };
  });
}

/** Makes every use of the database wait, as a slow phone does, until the function that it returns is called. */
export async function hold(page: Page): Promise<() => Promise<void>> {
  const state = await page.evaluateHandle(
    () =>
      new Promise<{ held: boolean }>((resolve) => {
        const request = indexedDB.open("patrolsync");
        request.onsuccess = () => {
          const db = request.result;
          const store = db.transaction([...db.objectStoreNames], "readwrite").objectStore("account");
          const state = { held: true };
          // A transaction lasts as long as it has a request.
          const again = (): void => {
            if (state.held) store.count().onsuccess = again;
            else db.close();
          };
          again();
          resolve(state);
        };
      }),
  );
  return () => state.evaluate((state) => void (state.held = false));
}

export function restore(page: Page, saved: Dump): Promise<void> {
  return page.evaluate(
    (json) =>
      new Promise<void>((resolve, reject) => {
        const { version, stores } = JSON.parse(json) as Dump;
        const request = indexedDB.open("patrolsync", version);
        request.onupgradeneeded = () => {
          for (const [name, { keyPath, autoIncrement, keys, values }] of Object.entries(stores)) {
            const store = request.result.createObjectStore(name, { keyPath, autoIncrement });
            values.forEach((value, i) => store.add(value, keyPath === null ? keys[i] : undefined));
          }
        };
        request.onsuccess = () => {
          request.result.close();
          resolve();
        };
        request.onerror = () => reject(new Error(String(request.error)));
      }),
    JSON.stringify(saved),
  );
}
