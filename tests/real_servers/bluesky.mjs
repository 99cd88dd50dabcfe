// Starts Bluesky's own servers, seeds them from the plan in argv[2], and writes their addresses to argv[3].
import fs from 'node:fs'
import { TestNetwork } from '@atproto/dev-env'
import plc from '@did-plc/server'

const plan = JSON.parse(fs.readFileSync(process.argv[2]))
// The default in-memory directory exports nothing.
const db = plc.Database.postgres({ url: process.env.DB_POSTGRES_URL, schema: 'plc' })
await db.migrateToLatestOrThrow()
const network = await TestNetwork.create({ dbPostgresSchema: 'crawl', plc: { db } })
process.on('SIGTERM', () => process.exit(0))

const agents = {}
for (const name of Object.keys(plan.accounts)) {
  agents[name] = network.pds.getAgent()
  await agents[name].createAccount({ handle: `${name}.test`, email: `${name}@test.com`, password: 'password' })
}

// Records of the same millisecond go missing at the edge of a page.
let clock = Date.now() - 86_400_000
const create = (collection, fields, rkey) => ({
  $type: 'com.atproto.repo.applyWrites#create',
  collection,
  rkey,
  value: { $type: collection, createdAt: new Date(clock++).toISOString(), ...fields },
})
const optOut = { $type: 'com.atproto.label.defs#selfLabels', values: [{ val: '!no-unauthenticated' }] }

for (const [name, account] of Object.entries(plan.accounts)) {
  const labels = plan.opted_out.includes(name) ? { labels: optOut } : {}
  const writes = [
    create('app.bsky.actor.profile', { description: account.text, ...labels }, 'self'),
    ...account.follows.map((other) => create('app.bsky.graph.follow', { subject: agents[other].did })),
    ...account.blocks.map((other) => create('app.bsky.graph.block', { subject: agents[other].did })),
  ]
  await agents[name].com.atproto.repo.applyWrites({ repo: agents[name].did, writes })
}
// Each change of handle adds an operation to the PLC directory, which must not count as an account.
for (const name of plan.renamed) {
  for (const handle of [`new-${name}.test`, `${name}.test`]) {
    await agents[name].com.atproto.identity.updateHandle({ handle })
  }
}
await network.processAll(900_000)

for (const name of plan.taken_down) {
  await network.pds.getAgent().com.atproto.admin.updateSubjectStatus(
    { subject: { $type: 'com.atproto.admin.defs#repoRef', did: agents[name].did }, takedown: { applied: true } },
    { encoding: 'application/json', headers: network.pds.adminAuthHeaders() },
  )
}
for (const name of plan.deactivated) await agents[name].com.atproto.server.deactivateAccount({})
await network.processAll(900_000)

const dids = Object.fromEntries(Object.entries(agents).map(([name, agent]) => [name, agent.did]))
fs.writeFileSync(`${process.argv[3]}.draft`, JSON.stringify({ url: network.bsky.url, plc_url: network.plc.url, dids }))
fs.renameSync(`${process.argv[3]}.draft`, process.argv[3])
