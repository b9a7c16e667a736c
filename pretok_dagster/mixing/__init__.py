"""Documents to rows. Every stage is a set of tasks, and this process holds only their counts.

The manual's estimate for 15 trillion tokens rests on these counts. 25 billion documents make about 95,000 spans, and
their tokens 1.8 million buckets. Either takes three passes of the exchange, with a fan-out of 47 or of 124.

    Stage                    Tasks   Objects written   Reads   Data
    Hashing, tokenizing        50k               30M      3M   60 TB
    Curation                  350k              350k     37M    1 TB
    Selection, shuffle, plan    1M                1M     60M    3 TB
    Gathering tokens          3.7M              5.4M    700M   60 TB a pass
    Writing rows               64k              414k           35 TB

This process keeps 2 KB for each file and span, and 1 KB for each bucket and each file of the output. A task costs the
scheduler 1 ms. 2,000 workers at 30 MB a second read 220,000 ranges of 270 KB a second, from 50 prefixes or more.
"""
