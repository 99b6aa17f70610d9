name: it reads the log, then the diff, and names the commits
agent: changes
input: { commits: 2 }
turns:
  - calls: [{ tool: git__log, args: { count: 2 } }]
  - calls: [{ tool: git__diff, args: { revision: a1b2c3d, summary: true } }]
  - calls: [{ tool: files__read_text_file, args: { path: limits.md } }]
  - say: "Rates can now have a burst (e4f5a6b). A typing mistake in the manual is mended (a1b2c3d)."
results:
  - tool: git__log
    text: |
      e4f5a6b 2026-03-02 Tester: Add a burst to rates
      a1b2c3d 2026-03-01 Tester: Mend a typing mistake
  - tool: git__diff
    text: " docs/limits.md | 2 ++\n src/limit.rs | 31 ++++++++--\n 2 files changed, 28 insertions(+), 5 deletions(-)"
  - tool: files__read_text_file
    text: "`burst` is how much of the `rate` can be spent at once."
  - tool: files__list_directory
    text: "[FILE] limits.md"
expect:
  must_call: [{ tool: git__log, args: { count: 2 } }]
  order: [git__log, git__diff]
  must_not_call: ["files__write*", "files__edit*"]
  output_contains: [e4f5a6b]
  max_steps: 5
  max_tokens: 8000
