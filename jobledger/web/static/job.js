export async function refreshJob() {}
