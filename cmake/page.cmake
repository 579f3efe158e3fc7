# Joins the parts of the dump's HTML page into one string, for src/inspect/dump/page.cpp.

function(embed_page folder)
  foreach(part page.html style.css layout.js view.js)
    set(path ${PROJECT_SOURCE_DIR}/src/inspect/dump/page/${part})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    cmake_path(GET part STEM name)
    file(READ ${path} ${name})
  endforeach()
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT ${folder}/page_template.h @ONLY
       CONTENT "inline constexpr char kPageTemplate[] = R\"html(@page@)html\";\n")
  set_source_files_properties(src/inspect/dump/page.cpp PROPERTIES INCLUDE_DIRECTORIES ${folder})
endfunction()

embed_page(${CMAKE_BINARY_DIR}/page)
