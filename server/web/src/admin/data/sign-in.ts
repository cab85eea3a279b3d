// The page's part in learning who has signed in. store/account.ts explains the whole.
import { asFailure } from "./api.ts";
import { adopt, fetchSession, type SignIn } from "./store/account.ts";

const cookieName = "patrolsync_signed_in";

export const loginPath = "/admin/login";

export function newSignIn(): SignIn | undefined {
  const value = new RegExp(`(?:^|; )${cookieName}=([^;]+)`).exec(document.cookie)?.[1];
  try {
    const signIn = value ? (JSON.parse(decodeURIComponent(value)) as Partial<SignIn>) : {};
    return typeof signIn.userId === "number" ? (signIn as SignIn) : undefined;
  } catch {
    return undefined;
  }
}

/** Takes in the sign-in that the server's cookie tells of, if there is one. */
export async function noticeSignIn(): Promise<void> {
  const signIn = newSignIn();
  if (!signIn) return;
  await adopt(signIn);
  document.cookie = `${cookieName}=; Path=/admin/; Max-Age=0`;
}

/** Leaves for OSM only if the server answers, since the browser's own error page has no way back. */
export async function startSignIn(): Promise<void> {
  await fetchSession().catch((error: unknown) => {
    if (asFailure(error).unreachable) throw error;
  });
  location.assign(loginPath);
}
