// The shapes of a call and of its result. docs/tools.md says what each key means.

/**
 * @typedef {{name: string, type: string}} Column
 * @typedef {{schema: string, table: string}} Named
 * @typedef {Record<string, unknown>} Values
 * @typedef {{op: string, key?: Values, before?: Values, after?: Values}} RowDiff
 * @typedef {Named & {rows?: RowDiff[], more?: number, unseen?: string}} TableDiff
 * @typedef {Named & {inserted: number, updated: number, deleted: number}} Change
 * @typedef {Named & {column: string | null, rows: number, why?: string}} CountedRows
 * @typedef {Named & {mode: string, blocks: string}} TableLock
 * @typedef {{line?: number, statements?: number, durationMs: number, locks: TableLock[], rewrote: string[],
 *   scanned: string[], more?: number}} Step
 * @typedef {{op: string, kind: string, name: string, before?: string, after?: string}} SchemaChange
 * @typedef {{statement: string, calls?: number, error: string}} Break
 * @typedef {{columns: Column[], rows: unknown[][], rowCount: number, truncated: boolean, durationMs: number,
 *   note?: string, timeZone?: string, nextCursor?: string, dryRun?: boolean, rowsAffected?: number,
 *   changes?: Change[], diff?: TableDiff[], undo?: string | null, undid?: string[], differs?: CountedRows[],
 *   steps?: Step[], schemaDiff?: SchemaChange[], breaks?: Break[], destroyed?: CountedRows[], script?: string,
 *   path?: string, url?: string, bytes?: number, job?: string, progress?: string}} Result
 * @typedef {{sql?: string, statements?: {sql?: string}[], script?: string, file?: string, schema?: string,
 *   table?: string, action?: string}} Input
 */
