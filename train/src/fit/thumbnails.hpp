// The small pictures of a report, as HTML.
#pragma once

#include <tare/fit.hpp>

#include "called_model.hpp"

namespace tare {

/// An example's first input; nothing unless that is a grey or RGB image.
std::string thumbnail_of(const Dataset& data, Index row);

/// A square in the colour that a class has in label maps.
std::string swatch_of(Index label);

struct MapPictures {
  std::string html;
  std::string about;  ///< What they show, in order.
};

/// An example's input, its true map and the model's, of classes or of values. Of a volume they show
/// the slice with the largest error.
MapPictures pictures_of_maps(const CalledModel& model, const Dataset& data, Index row,
                             const FitOptions& options);

}  // namespace tare
