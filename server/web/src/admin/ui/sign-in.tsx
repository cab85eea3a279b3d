import type { VNode } from "preact";
import { asFailure } from "../data/api.ts";
import { loginPath, startSignIn } from "../data/sign-in.ts";
import { toast } from "../data/state.ts";
import { Button, useAction } from "./action.tsx";

export function SignInButton({ text }: { text: string }): VNode {
  const action = useAction();
  // The header has no room for a message, so the reason passes as a toast.
  const signIn = (): Promise<void> => startSignIn().catch((error: unknown) => toast(`You cannot sign in yet. ${asFailure(error).message}`));
  return (
    <Button action={action} class="primary" href={loginPath} onClick={() => action.run(signIn)}>
      {text}
    </Button>
  );
}
