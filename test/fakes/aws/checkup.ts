/** By service, the actions that only `updraft doctor` calls. */
export const checkupActions = {};
