import { render } from "preact";

render(<h1>patrolsync</h1>, document.body);
