id: precipitation
title: Precipitation
description: Rain and other precipitation, under whatever name a provider gives it.
where:
  variable: precipitation
