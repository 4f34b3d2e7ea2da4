id: whos
title: Everything
description: Every record of every source that the caller may read.
