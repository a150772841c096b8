import { Page } from "../ui";

export const RunList = () => <Page title="Runs">{null}</Page>;
export const RunView = ({ id }: { id: string }) => <Page title={id}>{null}</Page>;
export const StartRun = ({ id }: { id: string }) => <Page title={id}>{null}</Page>;
export const Compare = ({ id }: { id: string }) => <Page title={id}>{null}</Page>;
