import { Page } from "../ui";

export const Editor = ({ id }: { id: string }) => <Page title={id}>{null}</Page>;
