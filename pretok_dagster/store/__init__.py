"""Keys, manifests and publishing.

    shards/<settings>/<content>/     shard.json, three Arrow files for each block, and `synced` once it is on disk
    _pretok_records/                 what a transform made of each file, as JSON inside Arrow files, and what it read
    _pretok_attributes/              a value for each record, by annotator and file
    _pretok_screenings/              the lines and hashes that a blocklist matched in each file
    _pretok_receipts/                what each `purge` removed
    <recipe>/<output>/
        current.json                 the pointer: the current version, and when its files were listed
        <version>.replaced, .damaged when it ceased to be current; that `verify` retired it
        <version>.purged             that only its hashes are left; its shards then have purged.json for shard.json
        <version>/                   manifest.json, the card, and a folder of Parquet parts for each split
            provenance-by-row/       the source, file and line of each slice of each row
            provenance-by-document/  the same, in the order of the sources
            left-out/                the documents that reached no row, with reasons
            selected-documents/      the chosen documents in their order, for exports
    leases/, scratch/, _pretok_trials/

An output is `tokenizer`, a source, an eval or a mixture, or one of those with a suffix: `.raw`, `.records`, `.curated`,
an export's format or another tokenizer's name. In format 1, a mixture has `provenance.arrow`, `left_out.arrow` and
`selection.arrow` in place of the four folders. A file whose layout is the same in both formats still says format 1.

A shard's key is the hash of its file's bytes, the tokenizer and the source's options. An output's is that of its
settings and its inputs' keys. Hashes are XXH3-128, and a file's is remembered against its size, mtime, ctime and inode,
or its ETag. A version's name is the start of its key and an id of the attempt, so no two attempts share a folder.

Each file appears whole, by one rename or one upload, and no folder is ever renamed. On a local disk, a version's files
and shards are synced before its manifest, and that before the pointer. Of two builds at once, the one that listed its
files later ends up current.
"""
