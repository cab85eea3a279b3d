import { useEffect, useMemo, useState } from "preact/hooks";
import { asFailure, request, type Failure } from "../api.ts";
import { loadReply, saveReply } from "../data/copies.ts";
import { Job } from "../job.ts";
import { state } from "../state.ts";

export interface Remote<T> {
  data?: T;
  /** When the data arrived. */
  at?: number;
  failure?: Failure;
}

/** Shows the kept copy of a reply at once, and fetches it again whenever `tick` changes. */
export function useRemote<T>(path: string, expect: keyof T & string, tick: number): Remote<T> {
  const [remote, setRemote] = useState<Remote<T>>({});
  const job = useMemo(
    () =>
      new Job(async () => {
        const userId = state.account?.userId ?? 0;
        try {
          const fresh = { data: await request<T>(path, { expect }), at: Date.now() };
          setRemote(fresh);
          await saveReply(userId, path, fresh);
        } catch (error) {
          setRemote((old) => ({ ...old, failure: asFailure(error) }));
        }
      }),
    [path, expect],
  );
  useEffect(() => void loadReply(path).then((kept) => setRemote((old) => ({ ...(kept as Remote<T> | undefined), ...old })), asFailure), [path]);
  useEffect(() => void job.run(), [job, tick]);
  return remote;
}
